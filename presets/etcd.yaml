summary: Leaves the cluster, so that the others keep their quorum. That cannot be undone, so after a cancel the pod is replaced.
run-against: etcd 3.4.23
needs:
  - that: The image has a shell, awk and etcdctl, which reaches the member with the container's ETCDCTL_ variables.
    for: [on-prepare]
  - that: Each member has its pod's name.
    for: [on-prepare]
  - that: A new pod adds itself to the cluster, and first empties a claim that a removed member left.
  - that: One member stays. The last cannot leave, so its pod stays too.
keys:
  delay: 0s
  # A deleted pod comes back to its claim, and when all are deleted at once they must stay members.
  delete-grace: 0s
  max-draining: "1"
  # A member stops as soon as it is removed, so another is asked.
  on-prepare: |
    - exec: [etcdctl, endpoint, health, --cluster]
    - exec:
        - sh
        - -ec
        - |
          members=$$(etcdctl member list)
          id=$$(echo "$members" | awk -F', ' -v name="$1" '$3 == name { print $1 }')
          others=$$(echo "$members" | awk -F', ' -v name="$1" '$3 != name && $5 { printf "%s%s", comma, $5; comma = "," }')
          ETCDCTL_ENDPOINTS=${others:?it is the last member} etcdctl member remove "$id"
        - "-"
        - $(POD_NAME)
  # Started again, it would add itself again.
  drained-when: exit
  on-cancel: replace
