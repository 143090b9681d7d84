require "tmpdir"

module Bootsmith
  module Box
    # Makes the machine's box from a cloud image, or with an empty disk, unless Vagrant has it already.
    def self.add(machine, image = nil)
      return if machine.box || machine.id

      name = machine.config.vm.box
      machine.ui.output("Making the box #{name}#{" from #{image}" if image}...")
      # Not in /tmp, which may be in memory.
      Dir.mktmpdir("bootsmith-box-", machine.env.tmp_path) do |folder|
        source = image ? [image, Vagrant.source_root.join("keys/vagrant.pub").to_s] : []
        Bootsmith.run(machine, "bash", "vagrant/box.sh", machine.provider_name.to_s, folder, *source)
        # libvirt keeps its copy under the box's name and version, so one that is made again needs a new version.
        machine.box = machine.env.boxes.add(File.join(folder, "made.box"), name, Time.now.to_i.to_s)
      end
    end
  end
end
