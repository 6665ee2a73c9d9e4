# Logs in to each host without changing it, and writes down what came of that.
- name: Check the hosts before changing any
  hosts: all
  strategy: linear
  gather_facts: false
  vars:
    ansible_become: false
  tasks:
    # Unlike a module, this needs no Python on the host.
    - name: Log in, and look for an earlier deployment
      raw: if test -e /var/lib/tripleo-config; then echo grove-deployed; fi
      register: grove_probe
      changed_when: false
      failed_when: false
      ignore_unreachable: true
    - name: Note the answers
      run_once: true
      delegate_to: localhost
      vars:
        ansible_connection: local
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
      copy:
        dest: "{{ playbook_dir }}/probe.json"
        mode: "0600"
        content: |
          {% for name in ansible_play_hosts_all %}
          {{ {
            'name': name,
            'address': hostvars[name].ansible_host | default(name) | string,
            'overcloud': name in groups.overcloud | default([]),
            'unreachable': hostvars[name].grove_probe.unreachable | default(false),
            'output': hostvars[name].grove_probe.stdout | default(''),
            'complaint': hostvars[name].grove_probe.msg | default('')
          } | to_json }}
          {% endfor %}
