# shellcheck shell=sh
# Starts Postfix's SMTP server in an image that has only its daemons. It keeps the default `mynetworks` and relay
# restrictions, under which it relays for the machine's own addresses alone. It has no daemon that could send mail.
set -eu
printf 'postfix:x:100:100::/:\nnobody:x:65534:65534::/:\n' >>/etc/passwd
printf 'postfix:x:100:\npostdrop:x:101:\n' >>/etc/group
busybox mkdir -p /etc/postfix /var/lib/postfix /var/spool/postfix
cd /var/spool/postfix
busybox mkdir -p pid private public incoming
busybox chown postfix private public incoming /var/lib/postfix

busybox cat >/etc/postfix/main.cf <<CONF
compatibility_level = 3.6
daemon_directory = /usr/local/bin
maillog_file = /dev/stdout
myhostname = $(busybox hostname).example.org
alias_maps =
local_recipient_maps =
smtpd_peername_lookup = no
smtpd_client_connection_count_limit = 0
smtpd_reject_footer = seen from \$client_address
CONF
busybox cat >/etc/postfix/master.cf <<CONF
25      inet       n - n - - smtpd
rewrite unix       - - n - - trivial-rewrite
cleanup unix       n - n - 0 cleanup
postlog unix-dgram n - n - 1 postlogd
CONF
exec master -i
