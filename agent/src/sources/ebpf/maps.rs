//! The probes' hash maps, read in batches.
//!
//! aya reads a map key by key. That costs two system calls an entry, and starts
//! again from the top whenever the probes delete the current key.

use std::{
    io,
    marker::PhantomData,
    os::fd::{AsFd, AsRawFd},
};

use anyhow::{Context, Result, bail};
use aya::{
    Ebpf, Pod,
    maps::{HashMap, IterableMap, Map, MapData},
};
use foreshock_ebpf::{Account, Layout, Span, SpanKey, Stack, Total};
use nix::libc;

const BPF_MAP_LOOKUP_BATCH: libc::c_long = 24;
const BPF_NOEXIST: u64 = 1;
/// Entries per system call. A guess.
const BATCH: usize = 256;

/// A type that is made of integers, without padding.
pub trait Shared: Copy + 'static {}
impl Shared for Account {}
impl Shared for Layout {}
impl Shared for Span {}
impl Shared for SpanKey {}
impl Shared for Stack {}
impl Shared for Total {}

/// Lets aya handle a type of the probes' crate.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: every bit pattern is a valid `Shared` value, and it has no padding.
unsafe impl<T: Shared> Pod for Plain<T> {}

pub struct Table<K, V> {
    map: HashMap<MapData, Plain<K>, Plain<V>>,
    types: PhantomData<(K, V)>,
}

/// The `batch` member of `union bpf_attr`.
#[repr(C)]
struct BatchAttributes {
    in_batch: u64,
    out_batch: u64,
    keys: u64,
    values: u64,
    count: u32,
    map_fd: u32,
    elem_flags: u64,
    flags: u64,
}

impl<K: Shared, V: Shared> Table<K, V> {
    pub fn take(ebpf: &mut Ebpf, name: &str) -> Result<Self> {
        let map: Map = ebpf.take_map(name).with_context(|| format!("no map {name}"))?;
        // The conversion checks the sizes of key and value against the kernel's.
        Ok(Self { map: map.try_into()?, types: PhantomData })
    }

    /// Returns whether the key was free and the entry went in.
    pub fn insert_new(&mut self, key: K, value: V) -> bool {
        self.map.insert(&Plain(key), &Plain(value), BPF_NOEXIST).is_ok()
    }

    pub fn get(&self, key: K) -> Option<V> {
        self.map.get(&Plain(key), 0).ok().map(|Plain(value)| value)
    }

    pub fn remove(&mut self, key: K) {
        // The probes may have removed it first.
        let _ = self.map.remove(&Plain(key));
    }

    pub fn for_each(&self, mut visit: impl FnMut(K, V)) -> Result<()> {
        let (mut keys, mut values) =
            (Vec::<K>::with_capacity(BATCH), Vec::<V>::with_capacity(BATCH));
        let mut bucket = 0u32;
        loop {
            let cursor = &raw mut bucket as u64;
            let mut attributes = BatchAttributes {
                in_batch: cursor,
                out_batch: cursor,
                keys: keys.as_mut_ptr() as u64,
                values: values.as_mut_ptr() as u64,
                count: BATCH as u32,
                map_fd: self.map.map().fd().as_fd().as_raw_fd() as u32,
                elem_flags: 0,
                flags: 0,
            };
            // SAFETY: the buffers have room for `count` keys and values of the
            // map's sizes, and a hash map's cursor is one `u32`.
            let status = unsafe {
                libc::syscall(
                    libc::SYS_bpf,
                    BPF_MAP_LOOKUP_BATCH,
                    &raw mut attributes,
                    size_of::<BatchAttributes>(),
                )
            };
            let error = (status != 0).then(io::Error::last_os_error);
            let last = match error {
                Some(error) if error.kind() != io::ErrorKind::NotFound => {
                    bail!("cannot read a map: {error}")
                }
                error => error.is_some(),
            };
            // SAFETY: the kernel has written `count` keys and values.
            unsafe {
                keys.set_len(attributes.count as usize);
                values.set_len(attributes.count as usize);
            }
            keys.drain(..).zip(values.drain(..)).for_each(|(key, value)| visit(key, value));
            if last {
                return Ok(());
            }
        }
    }
}
