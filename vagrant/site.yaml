# What the lab's nodes get. The Vagrantfile declares each one, with this label and the var `sshKey`.
kind: Workflow
name: vagrant
steps:
  - { do: install, os: debian-13, user: vagrant, sshKeys: ["{{ .vars.sshKey }}"] }
---
kind: Rule
name: vagrant
match: { labels.os: vagrant }
workflow: vagrant
