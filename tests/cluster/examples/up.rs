//! Keeps a cluster up for trying things by hand, until it is interrupted. A first
//! argument names an agent binary to make the image of.

use foreshock_cluster::{
    control_plane::ControlPlane,
    node::{Node, Options},
    programs,
};

fn main() -> anyhow::Result<()> {
    let plane = ControlPlane::start()?.with_controllers()?;
    println!("export KUBECONFIG={}", plane.kubeconfig().display());
    println!("export PATH={}:$PATH", programs::kubernetes("")?.display());
    let agent = std::env::args_os().nth(1).map(std::path::absolute).transpose()?;
    let node = Node::join(&plane, "up", &Options { agent, ..Options::default() })?;
    println!("a root shell on the node: nc 127.0.0.1 {}", node.shell_port);
    println!("the agent in the pod 10.0.2.N: http://127.0.2.N:{}", node.pod_port);
    loop {
        std::thread::park();
    }
}
