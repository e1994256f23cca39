//! A real Kubernetes cluster for the tests. The control plane runs on this machine's
//! loopback, and the kubelet only ever in a QEMU guest.

pub mod control_plane;
pub mod image;
pub mod node;
pub mod programs;
pub mod server;
