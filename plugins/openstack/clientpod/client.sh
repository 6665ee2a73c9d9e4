#!/bin/sh
# The client pod runs "prepare" in its init container, and "stay" in its main one.
# All that the user has supplied arrives as files and variables, never as text of this script.
set -eu
inputs=${GROVE_INPUTS:-/mnt/grove}
# Only volumes are shared by the two containers, so the files of an enrolment pass through one.
enrolment=${GROVE_KOLLA_SRC:-/var/lib/kolla/src}/idm.tar

install_keys() {
	mkdir -p "$HOME/.ssh"
	chmod 700 "$HOME/.ssh"
	for pair in identity:id_rsa authorized_keys:id_rsa.pub config:config; do
		if [ -f "$inputs/ssh/${pair%:*}" ]; then
			install -m 600 "$inputs/ssh/${pair%:*}" "$HOME/.ssh/${pair#*:}"
		fi
	done
}

install_certificates() {
	for file in /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/certs/ca-certificates.crt "$inputs"/ca/*; do
		if [ -f "$file" ]; then
			cat "$file"
			echo
		fi
	done >"$HOME/.ca-bundle.pem"
}

install_inventory() {
	cat >"$HOME/ctlplane-ansible-inventory" <<-END
		#!/bin/sh
		if [ "\${1-}" = --host ]; then echo '{}'; else cat '$inputs/inventory/inventory.json'; fi
	END
	chmod 755 "$HOME/ctlplane-ansible-inventory"
}

# The password goes by standard input, where no other process sees it.
enrol() {
	sudo -n ipa-client-install --unattended --no-ntp --force-join --hostname "$FQDN" --domain "${FQDN#*.}" \
		--server "$(cat "$inputs/idm/IdMServer")" --realm "$(cat "$inputs/idm/IdMRealm")" \
		--principal "$(cat "$inputs/idm/IdMAdminUser")" <"$inputs/idm/IdMAdminPassword"
	(umask 077 && sudo -n tar -C / -cf - etc/ipa etc/krb5.conf etc/krb5.keytab >"$enrolment.new")
	mv "$enrolment.new" "$enrolment"
}

case ${1-} in
prepare)
	[ -s "$inputs/hosts/hosts" ] || cat /etc/hosts >"$inputs/hosts/hosts"
	install_inventory
	if [ -d "$inputs/ssh" ]; then install_keys; fi
	if [ -d "$inputs/ca" ]; then install_certificates; fi
	if [ -d "$inputs/idm" ] && [ ! -f "$enrolment" ]; then enrol; fi
	;;
stay)
	if [ -f "$enrolment" ]; then sudo -n tar -C / -xf - <"$enrolment"; fi
	# As process 1, sleep alone would ignore the request to stop.
	sleep infinity &
	trap 'kill $!; exit 0' TERM INT
	wait
	;;
*)
	echo "usage: $0 prepare|stay" >&2
	exit 2
	;;
esac
