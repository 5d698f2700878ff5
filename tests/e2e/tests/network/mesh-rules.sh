# shellcheck shell=sh
# Installs IPv4 rules that act as a mesh's do: `mesh-rules.sh istio|ambient|linkerd`. They go through iptables, as the
# meshes' own do, and so have its priority of -100. The proxy takes inbound connections on 15006, and outbound on 15001.
# EXCLUDED_PORTS is the annotation that exempts inbound ports, and NODE_IP is where the kubelet's probes come from.
set -eu
export XTABLES_LIBDIR=/xtables

inbound() { iptables --table nat --append PREROUTING --protocol tcp "$@"; }
outbound() { iptables --table nat --append OUTPUT --protocol tcp "$@"; }

[ -z "${EXCLUDED_PORTS:-}" ] || inbound --match multiport --dports "$EXCLUDED_PORTS" --jump RETURN
case $1 in
  istio)
    outbound --out-interface lo --source 127.0.0.6 --jump RETURN
    # When the proxy calls its own pod through a Service, the call is an inbound one.
    outbound --out-interface lo ! --destination 127.0.0.1 --match owner --uid-owner 1337 --jump REDIRECT --to-ports 15006
    outbound --out-interface lo --jump RETURN
    outbound --match owner --uid-owner 1337 --jump RETURN
    ;;
  ambient)
    # The proxy's packets have the mark 0x539. Replies to them get 0x111, which routes them back to it.
    iptables --table mangle --append PREROUTING --match mark --mark 0x539/0xfff --jump CONNMARK --set-xmark 0x111/0xfff
    iptables --table mangle --append OUTPUT --match connmark --mark 0x111/0xfff --jump CONNMARK --restore-mark
    /usr/local/bin/ip rule add fwmark 0x111/0xfff lookup 100
    /usr/local/bin/ip route add local default dev lo table 100
    inbound --source "${NODE_IP:?}" --jump ACCEPT
    inbound --match mark --mark 0x539/0xfff --jump RETURN
    outbound --match mark --mark 0x111/0xfff --jump ACCEPT
    outbound --out-interface lo --jump ACCEPT
    outbound --match mark --mark 0x539/0xfff --jump RETURN
    ;;
  linkerd)
    outbound --match owner --uid-owner 2102 --jump RETURN
    outbound --out-interface lo --jump RETURN
    ;;
  *) echo "$1 is not istio, ambient or linkerd" >&2 && exit 2 ;;
esac
inbound --jump REDIRECT --to-ports 15006
outbound --jump REDIRECT --to-ports 15001
