# Machines that build escrow and run its tests. They are also the way in from macOS and Windows:
#
#   vagrant up                                  # Ubuntu; or name debian or fedora
#   vagrant ssh                                 # escrow is on the PATH, and the checkout is in ~/escrow
#   TESTS="example:: scope::" vagrant provision # only some tests

BOXES = {
  "ubuntu" => "bento/ubuntu-24.04",
  "debian" => "bento/debian-12",
  "fedora" => "bento/fedora-latest",
}.freeze

Vagrant.configure("2") do |config|
  BOXES.each do |name, box|
    config.vm.define name, primary: name == "ubuntu", autostart: name == "ubuntu" do |machine|
      machine.vm.box = box
    end
  end

  ["virtualbox", "parallels", "vmware_desktop", "libvirt"].each do |name|
    config.vm.provider name do |provider|
      provider.cpus = 2
      provider.memory = 4096
    end
  end

  # A shared folder cannot exchange two files in one step, so the work is done in a copy on the machine's own disk.
  config.vm.provision "shell", privileged: false, env: { "TESTS" => ENV.fetch("TESTS", "") }, inline: <<~SHELL
    set -eu
    mkdir -p ~/escrow
    tar -C /vagrant --exclude=./target --exclude=./.vagrant -c . | tar -C ~/escrow -x
    # A checkout on Windows may have CRLF line ends and no modes.
    find ~/escrow/scripts -type f -exec sed -i 's/\\r$//' {} + -exec chmod +x {} +
    ~/escrow/scripts/provision $TESTS
  SHELL
end
