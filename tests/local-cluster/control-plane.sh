# shellcheck shell=bash
# The cluster's credentials, etcd, API server and controller manager. Paths are relative to the state folder.

: "${state:?}" "${control_ip:?}"
service_range=10.96.0.0/16

# Each component is a user of its own, so that the audit log tells them apart.
add_user() {
  local token
  token=$(openssl rand -hex 24)
  echo "$token,$1,$1,system:masters" >>tokens.csv
  cat >"$1.kubeconfig" <<YAML
apiVersion: v1
kind: Config
clusters:
  - name: local
    cluster: {server: "https://$control_ip:6443", certificate-authority: "$state/api.crt"}
users:
  - name: $1
    user: {token: "$token"}
contexts:
  - name: local
    context: {cluster: local, user: $1}
current-context: local
YAML
}

new_key() { openssl ecparam -name prime256v1 -genkey -noout -out "$1"; }

write_credentials() {
  new_key ca.key
  new_key serving.key
  new_key accounts.key
  openssl req -x509 -key ca.key -subj /CN=drainwell-local-ca -days 365 -out api.crt
  openssl req -new -key serving.key -subj /CN=kube-apiserver |
    openssl x509 -req -CA api.crt -CAkey ca.key -set_serial 1 -days 365 -out serving.crt -extfile <(
      echo "subjectAltName=IP:$control_ip,IP:127.0.0.1,IP:${service_range%.*}.1,DNS:kubernetes.default.svc"
    )
  # The API server shows this one to the servers of aggregated APIs, such as a metrics adapter.
  new_key front-proxy.key
  openssl req -x509 -key front-proxy.key -subj /CN=front-proxy -days 365 -out front-proxy.crt
  local user
  for user in admin controller-manager scheduler kubelet kube-proxy coredns; do add_user $user; done
}

start_api_server() {
  write_credentials
  cat >audit-policy.yaml <<YAML
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, userGroups: ["system:masters", "system:serviceaccounts:kube-system"], verbs: [get, list, watch]}
  - {level: None, users: ["system:apiserver"]}
  - {level: Metadata}
YAML
  component etcd --data-dir etcd --unsafe-no-fsync --heartbeat-interval 200 --election-timeout 1000
  component kube-apiserver --etcd-servers http://127.0.0.1:2379 \
    --advertise-address "$control_ip" --service-cluster-ip-range $service_range \
    --tls-cert-file serving.crt --tls-private-key-file serving.key \
    --token-auth-file tokens.csv --authorization-mode RBAC --allow-privileged \
    --enable-admission-plugins OwnerReferencesPermissionEnforcement \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
    --kubelet-preferred-address-types InternalIP --enable-aggregator-routing \
    --proxy-client-cert-file front-proxy.crt --proxy-client-key-file front-proxy.key \
    --requestheader-client-ca-file front-proxy.crt --requestheader-username-headers X-Remote-User \
    --requestheader-group-headers X-Remote-Group --requestheader-extra-headers-prefix X-Remote-Extra- \
    --audit-policy-file audit-policy.yaml --audit-log-path log/audit --audit-log-maxsize 1000 --audit-log-maxbackup 1 \
    --enable-priority-and-fairness=false --profiling=false
}

# start_controllers NODES
start_controllers() {
  # Everything here reads EndpointSlices.
  local controllers='*,-endpoints-controller'
  # Without a kubelet, these two would remove the pods that a simulation keeps.
  (($1 > 0)) || controllers+=,-node-lifecycle-controller,-pod-garbage-collector-controller
  expect kube-apiserver kubectl get --raw /readyz
  component kube-controller-manager --kubeconfig controller-manager.kubeconfig --controllers "$controllers" \
    --use-service-account-credentials --service-account-private-key-file accounts.key --root-ca-file api.crt \
    --horizontal-pod-autoscaler-sync-period 2s --pvclaimbinder-sync-period 2s --node-monitor-grace-period 5m \
    --kube-api-qps 200 --kube-api-burst 400 --leader-elect=false --secure-port 0
}
