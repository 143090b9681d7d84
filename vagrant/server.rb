require "json"
require "shellwords"
require "tmpdir"

module Bootsmith
  # The admin API of the server VM's daemon, reached over Vagrant's SSH connection.
  class Server
    def initialize(node)
      @machine = node.env.machine(:server, node.provider_name)
      return if @machine.state.id == :running

      raise Error, "#{node.name} gets its address from the server, which isn't running. Run `vagrant up server` first."
    end

    # The answer, or nil if there is no such resource.
    def call(method, path, body = nil)
      output = request(method, path, body) || (await_start && request(method, path, body))
      unless output
        raise Error, "The server's daemon doesn't answer. Run `vagrant provision server`, " \
                     "or see `vagrant ssh server -c 'sudo journalctl -u bootsmith'`."
      end
      *, answer, status = output.lines(chomp: true)
      return if status == "404"
      raise Error, "The server's daemon refused #{method} #{path}: #{answer}" unless status.start_with?("2")

      answer.empty? ? {} : JSON.parse(answer)
    end

    private

    # The answer and a line with its status, or nil. Unlike `bootsmith`, curl starts quickly enough to poll with in an emulated VM.
    def request(method, path, body)
      curl = %W[curl --silent --write-out \\n%{http_code} --request #{method} http://127.0.0.1:8081/api/v1/#{path}]
      curl += ["--header", "Content-Type: application/json", "--data-raw", body.to_json] if body
      command = "sed 's/^/Authorization: Bearer /' /var/lib/bootsmith/data/admin.token | #{curl.shelljoin} --header @-"
      output = +""
      code = @machine.communicate.sudo(command, shell: "sh", error_check: false) do |stream, text|
        output << text if stream == :stdout
      end
      output if code.zero?
    end

    # A server that has just booted lets Vagrant in before its daemon is ready.
    def await_start
      @machine.communicate.test("while systemctl list-jobs --no-legend bootsmith.service | grep -q .; do sleep 1; done", sudo: true)
    end

    # Builds Bootsmith on the host, and runs it in the VM.
    class Provisioner < Vagrant.plugin("2", :provisioner)
      UPLOADS = ".bootsmith-upload".freeze

      def provision
        lab = Lab.new(ENV)
        Dir.mktmpdir("bootsmith-package-") do |folder|
          Bootsmith.run(machine, "bash", "vagrant/package.sh", folder)
          machine.communicate.upload(File.join(folder, "bootsmith.tar.gz"), "#{UPLOADS}/bootsmith.tar.gz")
        end
        machine.communicate.upload(lab.daemon_config, "#{UPLOADS}/bootsmith.yaml") if lab.daemon_config
        machine.communicate.upload(File.join(__dir__, "provision.sh"), "#{UPLOADS}/provision.sh")
        script = ["bash", "#{UPLOADS}/provision.sh", lab.server.mac, lab.server.ip, lab.node_js_mirror].shelljoin
        machine.communicate.sudo(script) { |_, text| machine.ui.detail(text.chomp) }
      end
    end
  end
end
