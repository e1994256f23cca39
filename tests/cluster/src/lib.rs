//! A real Kubernetes cluster for the tests. The control plane runs on this machine's
//! loopback, and the kubelet only ever in a QEMU guest.

pub mod alertmanager;
pub mod chart;
pub mod control_plane;
pub mod drills;
pub mod image;
pub mod ledger;
pub mod node;
pub mod operator;
pub mod programs;
pub mod prometheus;
pub mod workloads;
