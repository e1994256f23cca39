//! Ports on loopback for the servers that a test starts.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::Result;

/// They differ from each other, because all are bound before any is released.
pub fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let (mut ports, mut listeners) = ([0; N], Vec::new());
    for port in &mut ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        *port = listener.local_addr()?.port();
        listeners.push(listener);
    }
    Ok(ports)
}

pub fn free_port() -> Result<u16> {
    free_ports().map(|[port]| port)
}

pub fn free_address() -> Result<SocketAddr> {
    Ok((Ipv4Addr::LOCALHOST, free_port()?).into())
}
