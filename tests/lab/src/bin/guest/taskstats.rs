//! The kernel's delay accounting. Only netlink shows its time in reclaim.

use std::{os::fd::AsRawFd, time::Duration};

use anyhow::{Context, Result};
use nix::sys::socket::{
    AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket,
};

const GENL_ID_CTRL: u16 = 0x10;
const CTRL_CMD_GETFAMILY: u8 = 3;
const CTRL_ATTR_FAMILY_ID: u16 = 1;
const CTRL_ATTR_FAMILY_NAME: u16 = 2;
const TASKSTATS_CMD_GET: u8 = 1;
const TASKSTATS_CMD_ATTR_PID: u16 = 1;
const TASKSTATS_TYPE_STATS: u16 = 3;
const TASKSTATS_TYPE_AGGR_PID: u16 = 4;
/// Of `freepages_delay_total` in `struct taskstats`, which only ever grows at its end.
const RECLAIM_DELAY_OFFSET: usize = 320;
/// The netlink header and the generic one.
const HEADERS: usize = 20;

/// How long the calling thread has spent in direct reclaim.
pub fn own_reclaim_delay() -> Result<Duration> {
    let family = ask(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_NAME, b"TASKSTATS\0\0\0")?;
    let family = u16::from_ne_bytes(attribute(&family, CTRL_ATTR_FAMILY_ID)?.try_into()?);
    let tid = nix::unistd::gettid().as_raw().to_ne_bytes();
    let reply = ask(family, TASKSTATS_CMD_GET, TASKSTATS_CMD_ATTR_PID, &tid)?;
    let stats = attribute(attribute(&reply, TASKSTATS_TYPE_AGGR_PID)?, TASKSTATS_TYPE_STATS)?;
    Ok(Duration::from_nanos(u64::from_ne_bytes(stats[RECLAIM_DELAY_OFFSET..][..8].try_into()?)))
}

/// Sends a request with one attribute, and returns the reply's attributes.
fn ask(family: u16, command: u8, kind: u16, value: &[u8]) -> Result<Vec<u8>> {
    let socket = socket(
        AddressFamily::Netlink,
        SockType::Raw,
        SockFlag::empty(),
        SockProtocol::NetlinkGeneric,
    )?;
    let attribute_length = 4 + value.len();
    let request = [
        &((HEADERS + attribute_length) as u32).to_ne_bytes()[..],
        &family.to_ne_bytes(),
        &(nix::libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        &[command, 1, 0, 0],
        &(attribute_length as u16).to_ne_bytes(),
        &kind.to_ne_bytes(),
        value,
    ];
    send(socket.as_raw_fd(), &request.concat(), MsgFlags::empty())?;
    let mut reply = [0; 4096];
    let length = recv(socket.as_raw_fd(), &mut reply, MsgFlags::empty())?;
    Ok(reply[HEADERS..length].to_vec())
}

fn attribute(mut attributes: &[u8], wanted: u16) -> Result<&[u8]> {
    loop {
        let [a, b, c, d] = *attributes.first_chunk().context("the reply lacks an attribute")?;
        let length = usize::from(u16::from_ne_bytes([a, b])).max(4);
        if u16::from_ne_bytes([c, d]) & 0x3fff == wanted {
            return attributes.get(4..length).context("the reply is cut short");
        }
        attributes = attributes.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
}
