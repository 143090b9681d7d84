# A netboot lab: a server that runs Bootsmith from this checkout, and blank machines that it installs.
# See docs/vagrant.md.

require_relative "vagrant/no_login"

# A machine that boots before the server is ready gives up on the network.
ENV["VAGRANT_NO_PARALLEL"] = "yes"

nodes = Integer(ENV.fetch("BOOTSMITH_NODES", "2"))
memory = Integer(ENV.fetch("BOOTSMITH_NODE_MEMORY", "2048"))
prefix = "192.168.77"
mac_prefix = "52:54:00:b5:00"
blank_box = File.expand_path(".cache/vagrant/blank.box", __dir__)

# Neither kind of network has a DHCP server or a way out, so nothing that Bootsmith sends leaves the lab.
lan = {
  libvirt__network_name: "bootsmith",
  libvirt__dhcp_enabled: false,
  libvirt__forward_mode: "none",
  virtualbox__intnet: "bootsmith",
}

Vagrant.configure("2") do |config|
  config.vm.synced_folder ".", "/vagrant", disabled: true

  config.vm.define "server", primary: true do |server|
    server.vm.box = "debian/bookworm64"
    server.vm.hostname = "bootsmith"
    server.vm.network "private_network", ip: "#{prefix}.2", **lan
    # A copy, so that the server's build and native modules don't replace the host's.
    server.vm.synced_folder ".", "/opt/bootsmith",
      type: "rsync", rsync__exclude: %w[/.git /.cache /node_modules /dist /data /assets]
    server.vm.provision "shell", path: "vagrant/provision.sh", args: ["#{prefix}.2", mac_prefix]
    %w[libvirt virtualbox].each do |name|
      server.vm.provider name do |provider|
        provider.memory = 2048
        provider.cpus = 2
      end
    end
  end

  (1..nodes).each do |number|
    config.vm.define "node#{number}" do |node|
      mac = format("%s:%02x", mac_prefix, number)
      # The address only tells vagrant-libvirt which subnet is meant. The machine gets its own from Bootsmith.
      nic = { ip: "#{prefix}.#{10 + number}", auto_config: false, **lan }

      node.vm.provider "libvirt" do |libvirt, override|
        override.vm.network "private_network", mac: mac, **nic
        libvirt.memory = memory
        # The management network has libvirt's own DHCP server, and the machine would try to boot from that.
        libvirt.mgmt_attach = false
        libvirt.boot "network" => "bootsmith"
        libvirt.boot "hd"
        # On SATA it is /dev/sda, as it is in VirtualBox.
        libvirt.storage :file, size: "20G", bus: "sata", device: "sda"
      end

      node.vm.provider "virtualbox" do |virtualbox, override|
        # Vagrant makes no VirtualBox machine without a box, so it is given one that holds an empty disk.
        override.trigger.before :up do |trigger|
          trigger.run = { path: "vagrant/blank-box.sh", args: [blank_box] }
        end
        override.vm.box = "bootsmith-blank"
        override.vm.box_url = "file://#{blank_box}"
        override.vm.communicator = "no_login"
        override.vm.network "forwarded_port", id: "ssh", guest: 22, host: 2222, disabled: true
        # The first adapter would otherwise be NAT, with VirtualBox's own DHCP server.
        override.vm.network "private_network", adapter: 1, mac: mac.delete(":"), nic_type: "virtio", **nic
        virtualbox.memory = memory
        virtualbox.check_guest_additions = false
        virtualbox.customize ["modifyvm", :id, "--boot1", "net", "--boot2", "disk", "--boot3", "none", "--boot4", "none"]
      end
    end
  end
end
