require "digest"
require "fileutils"

module Bootsmith
  ROOT = File.expand_path("..", __dir__)

  # Vagrant prints the message of such an error, and no backtrace.
  class Error < Vagrant::Errors::VagrantError
    attr_reader :error_message

    def initialize(message)
      @error_message = message
      super()
    end
  end

  # Runs a program on the host, and shows its output as the machine's.
  def self.run(machine, *command)
    result = Vagrant::Util::Subprocess.execute(*command, workdir: ROOT, notify: %i[stdout stderr]) do |_, text|
      machine.ui.detail(text.chomp)
    end
    raise Error, "#{command.take(2).join(' ')} failed, with the output above." unless result.exit_code.zero?
  end

  # The lab's machines, and the settings that the environment gives.
  class Lab
    DEBIAN_IMAGE = "https://cloud.debian.org/images/cloud/trixie/latest/debian-13-generic-amd64.qcow2".freeze
    # Nodes have the addresses from .11, and the daemon's range starts at .100.
    NODE_COUNTS = 0..89

    Host = Struct.new(:name, :mac, :ip)

    def initialize(environment)
      @settings = environment.to_h.reject { |_, value| value.empty? }
      raise Error, "BOOTSMITH_CONFIG: #{daemon_config} is not a file." if daemon_config && !File.file?(daemon_config)
    end

    def server
      Host.new("server", "52:54:00:b5:01:00", "192.168.77.2")
    end

    def nodes
      (1..number("BOOTSMITH_NODES", 2, NODE_COUNTS)).map do |index|
        Host.new("node#{index}", format("52:54:00:b5:00:%02x", index), "192.168.77.#{10 + index}")
      end
    end

    def node_memory
      number("BOOTSMITH_NODE_MEMORY", 2048, 512..1_048_576)
    end

    def box
      @settings["BOOTSMITH_BOX"]
    end

    def image
      @settings.fetch("BOOTSMITH_IMAGE", DEBIAN_IMAGE)
    end

    # Each image has a box of its own.
    def image_box
      "bootsmith-server-#{Digest::SHA256.hexdigest(image)[0, 8]}"
    end

    def daemon_config
      @settings["BOOTSMITH_CONFIG"]
    end

    def node_js_mirror
      @settings.fetch("NODEJS_ORG_MIRROR", "https://nodejs.org/dist")
    end

    # The nodes' private key. Vagrant's own way, a new key after the first login, would lock it out of a reinstalled node.
    def key
      file = File.expand_path("#{@settings.fetch('VAGRANT_DOTFILE_PATH', '.vagrant')}/bootsmith_key", ROOT)
      return file if File.exist?(file)

      FileUtils.mkdir_p(File.dirname(file))
      system("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "bootsmith-lab", "-f", file, exception: true)
      file
    end

    def public_key
      File.read("#{key}.pub").strip
    end

    private

    def number(name, default, range)
      value = Integer(@settings.fetch(name, default.to_s), 10, exception: false)
      return value if range.cover?(value)

      raise Error, "#{name} is #{@settings[name].inspect}: it must be a whole number from #{range.min} to #{range.max}."
    end
  end
end
