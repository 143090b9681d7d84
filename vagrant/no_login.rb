# Vagrant waits to log in to every VirtualBox machine that it starts, and a blank one has nothing to log in to.
module NoLogin
  class Communicator < Vagrant.plugin("2", :communicator)
    def wait_for_ready(_seconds)
      true
    end

    # So `vagrant halt` switches the machine off instead of running a command in it.
    def ready?
      false
    end
  end

  class Plugin < Vagrant.plugin("2")
    name "no_login"
    communicator("no_login") { Communicator }
  end
end
