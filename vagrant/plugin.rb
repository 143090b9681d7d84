require_relative "box"
require_relative "node"
require_relative "server"

module Bootsmith
  class Plugin < Vagrant.plugin("2")
    name "bootsmith"
    provisioner(:bootsmith_server) { Server::Provisioner }
    provisioner(:bootsmith_node) { Node::Provisioner }
    communicator(:bootsmith_node) { Node::Communicator }
  end

  # vagrant-libvirt looks for a machine's address in libvirt's leases. It takes one that has none there for
  # "inaccessible", and then won't log in to it, halt it or reload it.
  module FixedAddress
    def get_ipaddress(*)
      @machine.config.vm.communicator == :bootsmith_node ? @machine.config.ssh.host : super
    end
  end

  if defined?(VagrantPlugins::ProviderLibvirt)
    require "vagrant-libvirt/driver"
    VagrantPlugins::ProviderLibvirt::Driver.prepend(FixedAddress)
  end
end
