package main

import "strconv"

const (
	etcd              = "etcd"
	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"
	scheduler         = "kube-scheduler"
	kwok              = "kwok"
)

const (
	serviceCIDR         = "10.96.0.0/16"
	kubernetesServiceIP = "10.96.0.1"
	podCIDR             = "10.128.0.0/12"
)

// server says how to run one program and how to tell that it is ready.
type server struct {
	name string
	args []string
	// readyURL is empty for a server that listens on nothing.
	readyURL string
	// authority and clientPair are the key pairs with which to call readyURL.
	authority, clientPair string
}

// startOrder groups the servers; each group needs the one before it to be ready.
func (c *cluster) startOrder() [][]server {
	return [][]server{
		{c.etcd()},
		{c.apiServer()},
		{c.controllerManager(), c.scheduler(), c.kwok()},
	}
}

func (c *cluster) etcd() server {
	peerURL := localURL(c.Ports.EtcdPeer)
	return server{name: etcd, readyURL: localURL(c.Ports.Etcd) + "/health", authority: etcdCA, clientPair: etcdClientPair, args: []string{
		"--name=sandbox",
		"--data-dir=" + c.path("etcd"),
		// The data never outlives the process.
		"--unsafe-no-fsync",
		"--log-level=warn",
		"--listen-client-urls=" + c.etcdGRPCURL(),
		"--advertise-client-urls=" + c.etcdGRPCURL(),
		"--client-cert-auth",
		"--trusted-ca-file=" + c.certPath(etcdCA),
		"--cert-file=" + c.certPath(etcdPair),
		"--key-file=" + c.keyPath(etcdPair),
		"--listen-peer-urls=" + peerURL,
		"--initial-advertise-peer-urls=" + peerURL,
		"--initial-cluster=sandbox=" + peerURL,
		"--peer-client-cert-auth",
		"--peer-trusted-ca-file=" + c.certPath(etcdCA),
		"--peer-cert-file=" + c.certPath(etcdPair),
		"--peer-key-file=" + c.keyPath(etcdPair),
	}}
}

func (c *cluster) apiServer() server {
	return c.kubernetesServer(apiServer, c.Ports.APIServer, "/readyz",
		"--etcd-servers="+c.etcdGRPCURL(),
		"--etcd-cafile="+c.certPath(etcdCA),
		"--etcd-certfile="+c.certPath(etcdClientPair),
		"--etcd-keyfile="+c.keyPath(etcdClientPair),
		// Endpoints may not hold a loopback address, so the kubernetes Service gets none.
		"--advertise-address="+loopback,
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range="+serviceCIDR,
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement",
		"--allow-privileged",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file="+c.keyPath(tokenPair),
		"--service-account-signing-key-file="+c.keyPath(tokenPair),
		"--kubelet-client-certificate="+c.certPath(userPair(kubeletClientUser)),
		"--kubelet-client-key="+c.keyPath(userPair(kubeletClientUser)),
		// No resolver knows the nodes' names.
		"--kubelet-preferred-address-types=InternalIP",
		"--audit-policy-file="+c.path(auditPolicyFile),
		"--audit-log-path="+c.logPath("audit"),
		// Tests count writes by reading one file, so it is never rotated.
		"--audit-log-maxsize=0",
	)
}

func (c *cluster) controllerManager() server {
	return c.kubernetesServer(controllerManager, c.Ports.ControllerManager, "/healthz", append(c.controllerArgs(controllerManager),
		"--root-ca-file="+c.certPath(clusterCA),
		"--service-account-private-key-file="+c.keyPath(tokenPair),
		"--cluster-signing-cert-file="+c.certPath(clusterCA),
		"--cluster-signing-key-file="+c.keyPath(clusterCA),
		// The default is a system folder, which it would create.
		"--flex-volume-plugin-dir="+c.path("flexvolume"),
		// Simulated nodes hold no Leases, and a busy machine must not make them fail.
		"--node-monitor-grace-period=8760h",
	)...)
}

func (c *cluster) scheduler() server {
	return c.kubernetesServer(scheduler, c.Ports.Scheduler, "/readyz", c.controllerArgs(scheduler)...)
}

func (c *cluster) kwok() server {
	return server{name: kwok, args: []string{
		"--kubeconfig=" + c.path(serverKubeconfig(kwok)),
		"--config=" + c.path(stagesFile),
		"--manage-nodes-with-annotation-selector=" + kwokAnnotation + "=" + kwokAnnotationValue,
		"--cidr=" + podCIDR,
		// Renewing Leases would load an idle cluster and fill its audit log.
		"--node-lease-duration-seconds=0",
	}}
}

func (c *cluster) kubernetesServer(name string, port int, readyPath string, args ...string) server {
	// For native PodGroups, which the oldest release lacks. They change nothing for a pod that names none.
	if c.Release != oldest {
		args = append(args, "--feature-gates=GenericWorkload=true")
		if name == apiServer {
			args = append(args, "--runtime-config=scheduling.k8s.io/v1beta1=true")
		}
	}
	return server{name: name, readyURL: localURL(port) + readyPath, authority: clusterCA, clientPair: userPair(adminUser), args: append(args,
		"--bind-address="+loopback,
		"--secure-port="+strconv.Itoa(port),
		"--tls-cert-file="+c.certPath(servingPair),
		"--tls-private-key-file="+c.keyPath(servingPair),
		"--client-ca-file="+c.certPath(clusterCA),
	)}
}

func (c *cluster) controllerArgs(name string) []string {
	return []string{
		"--kubeconfig=" + c.path(serverKubeconfig(name)),
		// A leader would exit when the API server restarts.
		"--leader-elect=false",
		"--kube-api-qps=2000",
		"--kube-api-burst=4000",
	}
}
