- hosts: Controller
  gather_facts: false
  tasks:
    - name: Write down what Heat has computed, and how this host was reached
      ansible.builtin.shell: printf '%s\n' {{ lines | map('quote') | join(' ') }} "${SSH_CONNECTION##* }" >{{ witness | quote }}
      vars:
        lines: "{{ [greeting, banner, admin_password, deploy_identifier] + hosts_entries }}"
