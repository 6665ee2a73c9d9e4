"""Turn a stack into playbooks with the libraries of TripleO 16.2.

Arguments: Heat's URL, the stack, the hosts' user, and a folder. OS_TOKEN has Heat's password.
The result is a subfolder named after the stack.
"""
import os
import sys

import heatclient.client
import tripleo_common.actions.ansible
import tripleo_common.inventory
import tripleoclient.utils

url, stack, user, folder = sys.argv[1:]
result = os.path.join(folder, stack)

heat = heatclient.client.Client("1", endpoint=url, token=os.environ["OS_TOKEN"], username="admin", password="none")
os.rename(tripleoclient.utils.download_ansible_playbooks(heat, stack, output_dir=folder), result)

hosts = tripleo_common.inventory.TripleoInventory(hclient=heat, plan_name=stack, ansible_ssh_user=user, username=user)
hosts.write_static_inventory(os.path.join(result, "tripleo-ansible-inventory.yaml"))
tripleo_common.actions.ansible.write_default_ansible_cfg(result, user)
