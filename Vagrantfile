# A netboot lab: a server that runs Bootsmith from this checkout, and blank machines on which it installs Debian.
# See docs/reference/vagrant.md.

require_relative "vagrant/lab"
require_relative "vagrant/plugin"

# A machine that boots before the server is ready gives up on the network.
ENV["VAGRANT_NO_PARALLEL"] = "yes"

lab = Bootsmith::Lab.new(ENV)

# Neither kind of network has a DHCP server or a way out, so nothing that Bootsmith sends leaves the lab.
lan = {
  auto_config: false,
  libvirt__network_name: "bootsmith",
  libvirt__dhcp_enabled: false,
  libvirt__forward_mode: "none",
  virtualbox__intnet: "bootsmith",
}

Vagrant.configure("2") do |config|
  config.vm.synced_folder ".", "/vagrant", disabled: true
  # A node's first boot includes the server's downloads and the install.
  config.vm.boot_timeout = 3600
  # A box that is made here has no address to ask for updates, which Vagrant would take for an error.
  config.vm.box_check_update = false

  config.vm.define "server", primary: true do |server|
    if lab.box
      server.vm.box = lab.box
    else
      server.vm.box = lab.image_box
      server.vm.guest = :debian
      server.trigger.before(:up) { |trigger| trigger.ruby { |_, machine| Bootsmith::Box.add(machine, lab.image) } }
    end
    server.vm.network "private_network", ip: lab.server.ip, mac: lab.server.mac.delete(":"), **lan
    server.vm.provision :bootsmith_server
    %w[libvirt virtualbox].each do |name|
      server.vm.provider name do |provider|
        provider.memory = 2048
        provider.cpus = 2
      end
    end
  end

  lab.nodes.each do |node|
    config.vm.define node.name do |machine|
      # The address only tells vagrant-libvirt which subnet is meant. The node leases it from Bootsmith.
      nic = { ip: node.ip, mac: node.mac.delete(":"), **lan }

      machine.ssh.host = node.ip
      machine.ssh.port = 22
      machine.ssh.private_key_path = lab.key
      machine.ssh.insert_key = false
      machine.vm.communicator = :bootsmith_node
      # Vagrant would otherwise try each system that it knows over SSH, before every halt.
      machine.vm.guest = :debian
      machine.trigger.before(:up, :reload) { |trigger| trigger.ruby { |_, vm| Bootsmith::Node.declare(vm, node, lab.public_key) } }
      # vagrant-libvirt doesn't wait for a machine that has no box. Provisioners after this one find a system.
      machine.vm.provision :bootsmith_node, run: "always"

      machine.vm.provider "libvirt" do |libvirt, override|
        override.vm.network "private_network", **nic
        libvirt.memory = lab.node_memory
        # The management network has libvirt's own DHCP server, and the machine would try to boot from that.
        libvirt.mgmt_attach = false
        libvirt.boot "network" => "bootsmith"
        libvirt.boot "hd"
        # On SATA it is /dev/sda, as it is in VirtualBox.
        libvirt.storage :file, size: "20G", bus: "sata", device: "sda"
      end

      machine.vm.provider "virtualbox" do |virtualbox, override|
        # Vagrant makes no VirtualBox machine without a box, so it is given one that holds an empty disk.
        override.vm.box = "bootsmith-blank"
        override.trigger.before(:up) { |trigger| trigger.ruby { |_, vm| Bootsmith::Box.add(vm) } }
        # The host has no address on an internal network.
        override.ssh.proxy_command = "vagrant ssh server -- -q -W %h:%p"
        override.vm.network "forwarded_port", id: "ssh", guest: 22, host: 2222, disabled: true
        # The first adapter would otherwise be NAT, with VirtualBox's own DHCP server.
        override.vm.network "private_network", adapter: 1, nic_type: "virtio", **nic
        virtualbox.memory = lab.node_memory
        virtualbox.check_guest_additions = false
        virtualbox.customize ["modifyvm", :id, "--boot1", "net", "--boot2", "disk", "--boot3", "none", "--boot4", "none"]
      end
    end
  end
end
