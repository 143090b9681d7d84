module Bootsmith
  module Node
    POLL_SECONDS = 5
    # What the rule in site.yaml matches, and the user that its workflow makes.
    LABELS = { os: "vagrant" }.freeze
    USER = "vagrant".freeze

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
        status = await_run(Server.new(@machine), seconds)
        raise Error, failure(status.dig("nextBoot", "reason")) if status["state"] == "Failed"
        # A server that is newer than the node finds it Occupied, or Idle until it netboots.
        return super if status["state"] == "Occupied" || due?(status) || status.dig("system", "user") == USER

        @machine.ui.warn("It is #{status['state']}, and has no system with Vagrant's user, so Vagrant won't wait to log in.")
        true
      end

      private

      # Shows what the node is doing until it has no Run under way, and returns its status.
      def await_run(server, seconds)
        mac = Lab.new(ENV).nodes.find { |node| node.name == @machine.name.to_s }.mac
        # Not Timeout, whose error Vagrant's SSH code can take for one of its own.
        deadline = Time.now + seconds
        shown = nil
        loop do
          machine = server.call("GET", "machines/#{mac}")
          raise Error, "The server doesn't know #{@machine.name}. Run `vagrant up #{@machine.name}`." unless machine

          status = machine["status"]
          # A node that is running its system won't netboot by itself.
          return status if due?(status) ? logs_in? : !%w[Pending Running].include?(status["state"])
          raise Error, failure("its VM is #{@machine.state.short_description}") unless @machine.state.id == :running
          raise Error, failure("it isn't ready after #{seconds} s") if Time.now > deadline

          progress = progress_of(server, status)
          @machine.ui.detail(progress) unless progress == shown
          shown = progress
          sleep POLL_SECONDS
        end
      end

      # A Run is opened only when the node netboots.
      def due?(status)
        status["state"] == "Idle" && status.dig("labels", "os") == LABELS[:os]
      end

      def logs_in?
        connect(retries: 1)
        true
      rescue Vagrant::Errors::VagrantError
        false
      end

      def progress_of(server, status)
        stall = status.dig("progress", "stall")
        return "it #{stall}" if stall

        run = status["run"] && server.call("GET", "runs/#{status['run']}")&.fetch("status")
        return "waiting: #{run['message']}" if run && run["state"] == "Pending" && run["message"]

        step = run && run["steps"].find { |one| one["state"] == "Running" }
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
