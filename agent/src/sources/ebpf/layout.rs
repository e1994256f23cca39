//! Finds the running kernel's field offsets and tracepoint signatures in its BTF.
//! Stable branches backport both, so the version number decides nothing.

use anyhow::{Context, Result, anyhow, bail};
use btfparse::{Offset, Readable, TypeInformation, TypeVariant};
use foreshock_ebpf::{ABSENT, Layout};
use rustc_hash::FxHashMap;

/// The kernel's own, whatever the host root is: sysfs shows it in any container.
const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";

pub struct Kernel {
    pub layout: Layout,
    /// Whether `block_rq_issue` and `_insert` pass a queue before the request.
    pub issue_has_queue: bool,
    /// The same for `block_rq_merge`, where the kernel has it.
    pub merge_has_queue: Option<bool>,
}

/// With `memory_v1`, a task's cgroup is the one in the v1 memory hierarchy.
pub fn resolve(memory_v1: bool) -> Result<Kernel> {
    let bytes = std::fs::read(BTF_PATH)
        .with_context(|| format!("the probes need Linux 5.10 or later with BTF at {BTF_PATH}"))?;
    let types = TypeInformation::new(&Blob(&bytes))
        .map_err(|error| anyhow!("cannot parse the kernel's BTF: {}", error.message()))?;
    let btf = Btf::new(&types);

    let need = |structure, field| {
        btf.bytes(structure, field)
            .with_context(|| format!("the kernel has no {structure}.{field}"))
    };
    let optional = |structure, field| btf.bytes(structure, field).unwrap_or(ABSENT);
    let css_set_memory = match btf.constant("memory_cgrp_id") {
        Some(slot) if memory_v1 => need("css_set", "subsys")? + slot * size_of::<u64>() as u32,
        _ => ABSENT,
    };
    let layout = Layout {
        task_state: need("task_struct", "__state").or_else(|_| need("task_struct", "state"))?,
        task_flags: need("task_struct", "flags")?,
        task_pid: need("task_struct", "pid")?,
        task_cgroups: need("task_struct", "cgroups")?,
        task_reclaim_state: need("task_struct", "reclaim_state")?,
        task_in_iowait_bit: btf.bits("task_struct", "in_iowait").unwrap_or(ABSENT),
        task_in_memstall_bit: btf.bits("task_struct", "in_memstall").unwrap_or(ABSENT),
        css_set_memory,
        css_set_unified: need("css_set", "dfl_cgrp")?,
        css_cgroup: need("cgroup_subsys_state", "cgroup")?,
        cgroup_kn: need("cgroup", "kn")?,
        kernfs_id: need("kernfs_node", "id")?,
        scan_control_reclaim_state: need("scan_control", "reclaim_state")?,
        scan_control_target: optional("scan_control", "target_mem_cgroup"),
        memcg_cgroup: optional("mem_cgroup", "css.cgroup"),
        request_disk: optional("request", "rq_disk"),
        request_queue: need("request", "q")?,
        request_bio: need("request", "bio")?,
        request_bytes_left: need("request", "__data_len")?,
        request_start_ns: need("request", "start_time_ns")?,
        request_ref: need("request", "ref")?,
        request_has_stats_bit: btf
            .bits("request", "rq_flags")
            .zip(btf.constant("__RQF_IO_STAT"))
            .map_or(ABSENT, |(flags, bit)| flags + bit),
        queue_disk: optional("request_queue", "disk"),
        disk_major: need("gendisk", "major")?,
        disk_minor: need("gendisk", "first_minor")?,
        bio_blkg: optional("bio", "bi_blkg"),
        blkg_blkcg: optional("blkcg_gq", "blkcg"),
        blkcg_cgroup: optional("blkcg", "css.cgroup"),
    };
    let Some(issue_arguments) = btf.arguments("block_rq_issue") else {
        bail!("the kernel has no block_rq_issue tracepoint");
    };
    let merge_has_queue = btf.arguments("block_rq_merge").map(|count| count > 1);
    Ok(Kernel { layout, issue_has_queue: issue_arguments > 1, merge_has_queue })
}

struct Btf<'a> {
    types: &'a TypeInformation,
    /// The parser's own index by name lets a function hide a structure.
    structures: FxHashMap<&'a str, Vec<u32>>,
}

impl<'a> Btf<'a> {
    fn new(types: &'a TypeInformation) -> Self {
        let mut structures = FxHashMap::<_, Vec<_>>::default();
        for (&id, variant) in types.get() {
            if let TypeVariant::Struct(structure) = variant
                && let Some(name) = structure.name()
            {
                structures.entry(name.as_str()).or_default().push(id);
            }
        }
        Self { types, structures }
    }

    fn bits(&self, structure: &str, field: &str) -> Option<u32> {
        let ids = self.structures.get(structure)?;
        match ids.iter().find_map(|&id| self.types.offset_of(id, field).ok())?.1 {
            Offset::ByteOffset(bytes) => Some(bytes * 8),
            Offset::BitOffsetAndSize(bits, _) => Some(bits),
        }
    }

    fn bytes(&self, structure: &str, field: &str) -> Option<u32> {
        Some(self.bits(structure, field)? / 8)
    }

    fn constant(&self, name: &str) -> Option<u32> {
        self.types.get().values().find_map(|variant| {
            let TypeVariant::Enum(list) = variant else { return None };
            match list.named_value_list().iter().find(|entry| entry.name == name)?.value {
                btfparse::Integer32Value::Signed(value) => value.try_into().ok(),
                btfparse::Integer32Value::Unsigned(value) => Some(value),
            }
        })
    }

    /// A tracepoint's typedef lists its arguments after a leading `void *`.
    fn arguments(&self, tracepoint: &str) -> Option<usize> {
        let typedef = self.types.id_of(&format!("btf_trace_{tracepoint}"))?;
        match self.types.from_id(self.types.pointee_tid(typedef).ok()?)? {
            TypeVariant::FuncProto(function) => function.parameter_list().len().checked_sub(1),
            _ => None,
        }
    }
}

struct Blob<'a>(&'a [u8]);

impl Readable for Blob<'_> {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> btfparse::Result<()> {
        let bytes = self.0.get(offset as usize..).and_then(|rest| rest.get(..buffer.len()));
        let cut_short = || btfparse::Error::new(btfparse::ErrorKind::EOF, "the BTF is cut short");
        buffer.copy_from_slice(bytes.ok_or_else(cut_short)?);
        Ok(())
    }
}
