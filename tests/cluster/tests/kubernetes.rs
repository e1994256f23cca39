//! `kubernetes.enabled` on a real kubelet.

use anyhow::Result;
use foreshock_cluster::drills::{
    kubernetes,
    paging::{Senders, Stage},
};
use foreshock_lab::tools;

#[test]
#[ignore = "boots a Kubernetes node, and takes five minutes"]
fn the_ledger_a_storm_and_a_leak() -> Result<()> {
    let stage = Stage::set_up(&tools::build_agent()?, Senders::Both, &[kubernetes::FLAG])?;
    kubernetes::run(&stage)?;
    kubernetes::watch_leak(&stage).map(drop)
}
