# Two rebuilds of one system, which differ only in where they are. Neither signs its .treeinfo.
- &rocky
  kind: OperatingSystem
  name: rocky
  description: Rocky Linux 10, minimal
  tested: formats
  architectures: { x86_64: x86_64, arm64: aarch64 }
  index: https://dl.rockylinux.org/pub/rocky/10/BaseOS/{{ .arch }}/os/.treeinfo
  version: '{{ regexFind `(?ms)^\[release\].*?^version *= *[\d.]+` .index | regexFind `[\d.]+$` }}'
  repository: https://dl.rockylinux.org/pub/rocky/{{ .version }}/BaseOS/{{ .arch }}/os/
  files:
    kernel: { url: "{{ .repository }}images/pxeboot/vmlinuz", checksums: "{{ .repository }}.treeinfo" }
    initrd: { url: "{{ .repository }}images/pxeboot/initrd.img", checksums: "{{ .repository }}.treeinfo" }
  boot:
    kernel: kernel
    initrd: initrd
    args:
      - ip=dhcp BOOTIF=01-{{ replace ":" "-" .machine.mac }}
      - inst.repo={{ .install.repository }} inst.ks={{ .install.answers }}
  answers:
    format: text
    body: |
      text --non-interactive
      url --url={{ shellQuote .install.repository }}
      lang en_US.UTF-8
      keyboard us
      timezone Etc/UTC --utc
      network --hostname={{ shellQuote .machine.hostname }}
      rootpw --lock
      user --name={{ shellQuote .install.user }} --groups=wheel --lock
      {{- range .install.sshKeys }}
      sshkey --username={{ shellQuote $.install.user }} {{ shellQuote . }}
      {{- end }}
      ignoredisk --only-use={{ shellQuote .install.disk }}
      clearpart --all --initlabel --disklabel=gpt --drives={{ shellQuote .install.disk }}
      bootloader --boot-drive={{ shellQuote .install.disk }}
      reqpart
      part / --fstype=xfs --size=2048 --grow
      reboot

      %packages
      @^minimal-environment
      %end

      %post --erroronfail
      set -e
      umask 077
      printf '%s ALL=(ALL) NOPASSWD:ALL\n' {{ shellQuote .install.user }} >/etc/sudoers.d/bootsmith
      printf '%s no\n' PasswordAuthentication KbdInteractiveAuthentication >/etc/ssh/sshd_config.d/00-bootsmith.conf
      cat >/usr/local/sbin/bootsmith-done <<'END'
      #!/bin/sh -e
      cat /etc/ssh/ssh_host_*_key.pub |
        curl -fsS --retry 100 --retry-delay 3 --retry-all-errors -H "content-type: text/plain" --data-binary @- \
          {{ shellQuote .urls.done }}
      rm "$0"
      END
      chmod 700 /usr/local/sbin/bootsmith-done
      umask 022
      cat >/etc/systemd/system/bootsmith-done.service <<'END'
      [Unit]
      Description=Tell Bootsmith that this system has booted
      ConditionPathExists=/usr/local/sbin/bootsmith-done
      Wants=network-online.target
      After=network-online.target sshd.service

      [Service]
      ExecStart=/usr/local/sbin/bootsmith-done

      [Install]
      WantedBy=multi-user.target
      END
      systemctl enable bootsmith-done.service
      %end

      %onerror
      { echo "Anaconda failed"; tail -n 20 /tmp/anaconda.log; } |
        curl -fsS --retry 5 -H "content-type: text/plain" --data-binary @- {{ shellQuote .urls.fail }}
      %end

- <<: *rocky
  name: alma
  description: AlmaLinux 10, minimal
  index: https://repo.almalinux.org/almalinux/10/BaseOS/{{ .arch }}/os/.treeinfo
  repository: https://repo.almalinux.org/almalinux/{{ .version }}/BaseOS/{{ .arch }}/os/
