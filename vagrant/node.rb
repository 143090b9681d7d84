module Bootsmith
  module Node
    POLL_SECONDS = 5
    # What the rule in site.yaml matches.
    LABELS = { os: "vagrant" }.freeze

    # Tells the daemon of a node that is about to start.
    def self.declare(machine, node, public_key)
      server = Server.new(machine)
      # A new VM has a blank disk, whatever the daemon knows of the last one with its MAC.
      server.call("DELETE", "machines/#{node.mac}?forget=true") if machine.state.id == :not_created
      return if server.call("GET", "machines/#{node.mac}")&.dig("status", "declared")

      vars = { disk: "/dev/sda", sshKey: public_key }
      server.call("PUT", "machines/#{node.name}", { macs: [node.mac], ip: node.ip, labels: LABELS, vars: vars })
    end

    # SSH, whose wait for the machine begins with the install.
    class Communicator < Vagrant.plugin("2").manager.communicators[:ssh]
      def wait_for_ready(seconds)
        server = Server.new(@machine)
        status = Timeout.timeout(seconds) { await_run(server) }
        raise Error, failure(status.dig("nextBoot", "reason")) if status["state"] == "Failed"
        # A server that is newer than the node finds it Occupied.
        return super if status["state"] == "Occupied" || status.dig("system", "user") == @machine.config.ssh.default.username

        @machine.ui.warn("It is #{status['state']}, and has no system with Vagrant's user, so Vagrant won't wait to log in.")
        true
      rescue Timeout::Error
        raise Error, failure("it isn't ready after #{seconds} s")
      end

      private

      # Shows what the node is doing until it has no Run under way, and returns its status.
      def await_run(server)
        mac = Lab.new(ENV).nodes.find { |node| node.name == @machine.name.to_s }.mac
        shown = nil
        loop do
          machine = server.call("GET", "machines/#{mac}")
          raise Error, "The server doesn't know #{@machine.name}. Run `vagrant up #{@machine.name}`." unless machine

          status = machine["status"]
          # A Run is opened only when the node netboots.
          due = status["state"] == "Idle" && status.dig("labels", "os") == LABELS[:os]
          return status unless due || %w[Pending Running].include?(status["state"])

          progress = progress_of(status["run"] && server.call("GET", "runs/#{status['run']}"))
          @machine.ui.detail(progress) unless progress == shown
          shown = progress
          sleep POLL_SECONDS
        end
      end

      def progress_of(run)
        return "waiting for it to netboot" unless run

        status = run["status"]
        return "waiting: #{status['message']}" if status["message"] && status["state"] == "Pending"

        step = status["steps"].find { |one| one["state"] == "Running" }
        step ? [step["name"], step["stage"]].compact.join(": ") : "waiting for it to netboot"
      end

      def failure(reason)
        "#{@machine.name} wasn't installed: #{reason}\nSee `vagrant ssh server -c 'sudo bootsmith explain #{@machine.name}'`."
      end
    end

    class Provisioner < Vagrant.plugin("2", :provisioner)
      def provision
        raise Vagrant::Errors::VMBootTimeout unless machine.communicate.wait_for_ready(machine.config.vm.boot_timeout)
      end
    end
  end
end
