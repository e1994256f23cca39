//! What a person would stop to end a workload, as told by the names in its cgroup path.

use super::cgroup::Workload;

/// Each name or id is as in the path, with systemd's escapes such as `\x2d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit<'a> {
    Pod,
    /// With its suffix: `nginx.service`.
    Service(&'a str),
    /// A service or scope of a user's own systemd, with its suffix.
    UserUnit {
        uid: &'a str,
        name: &'a str,
    },
    /// A login session's id: the `3` of `session-3.scope`.
    Session(&'a str),
    /// With its suffix: `run-r1.scope`.
    Scope(&'a str),
    /// The job's number, or from Slurm 26.05 its SLUID.
    SlurmJob(&'a str),
    /// The container's id.
    Docker(&'a str),
    Podman(&'a str),
    /// The container's name under LXC, LXD or Incus, or its number under Proxmox.
    Lxc(&'a str),
    /// A machine's name for `machinectl`.
    Machine(&'a str),
    /// The domain's id. The name in the path may be cut short, and stands in only without an id.
    Libvirt(&'a str),
    NomadAllocation(&'a str),
    /// Such as a slice, or the scope that holds all of Slurm's jobs.
    Other,
}

/// Where Kata runs a pod's virtual machine, in a child that is named for the pod's sandbox.
pub const KATA_OVERHEAD: &str = "/kata_overhead/";

/// The lengths of a container's id, of a UUID, and of the id that Slurm calls a SLUID.
const CONTAINER_ID_LENGTH: usize = 64;
const UUID_LENGTH: usize = 36;
const SLUID_LENGTH: usize = 14;

impl Workload {
    /// For a service inside a system container this is the container: the host's tools know
    /// nothing of what runs inside.
    pub fn unit(&self) -> Unit<'_> {
        let path = &self.cgroup;
        let is_pod = |(above, name)| pod_uid(above, name).is_some();
        if self.pod.is_some() || path.starts_with(KATA_OVERHEAD) || components(path).any(is_pod) {
            return Unit::Pod;
        }
        let mut outer = None;
        for unit in components(path).filter_map(|(above, name)| Unit::at(above, name)) {
            outer = match (outer, unit) {
                (Some(Unit::Service(manager)), Unit::Service(name) | Unit::Scope(name))
                    // `init.scope` is the user's systemd itself.
                    if let Some(uid) = between(manager, "user@", ".service") && name != "init.scope" =>
                {
                    Some(Unit::UserUnit { uid, name })
                }
                // The host's systemd does not know the units within a unit or a container.
                (_, Unit::Service(_) | Unit::Scope(_) | Unit::Session(_) | Unit::Other) => outer.or(Some(unit)),
                _ => return unit,
            };
        }
        outer.unwrap_or(Unit::Other)
    }
}

impl<'a> Unit<'a> {
    /// The unit that begins at the cgroup `name`. `above` is the path up to it, with a final slash.
    pub(crate) fn at(above: &str, name: &'a str) -> Option<Self> {
        let mut ancestors = above.rsplit('/').skip(1);
        let (parent, grandparent) = (ancestors.next()?, ancestors.next().unwrap_or_default());
        Self::batch_job(grandparent, parent, name)
            .or_else(|| Self::application_container(above, parent, name))
            .or_else(|| Self::machine(parent, name))
            .or_else(|| Self::systemd(name))
    }

    fn batch_job(grandparent: &str, parent: &str, name: &'a str) -> Option<Self> {
        const SLURM_SCOPE: &str = "slurmstepd.scope";
        if name.ends_with(SLURM_SCOPE) {
            return Some(Self::Other);
        }
        let is_slurm_v1 = parent.starts_with("uid_") && grandparent.starts_with("slurm");
        if is_slurm_v1 || parent.ends_with(SLURM_SCOPE) {
            let sluid =
                Some(name).filter(|name| name.len() == SLUID_LENGTH && name.starts_with('s'));
            return name.strip_prefix("job_").or(sluid).map(Self::SlurmJob);
        }
        let is_nomad = |name| matches!(name, "nomad" | "nomad.slice");
        // `<allocation's UUID>.<task>`, on v2 with `.scope`.
        let (allocation, _) = name.split_once('.')?;
        ((is_nomad(parent) || is_nomad(grandparent))
            && allocation.len() == UUID_LENGTH
            && is_uid(allocation))
        .then_some(Self::NomadAllocation(allocation))
    }

    fn application_container(above: &str, parent: &str, name: &'a str) -> Option<Self> {
        let stem = name.strip_suffix(".scope").unwrap_or(name);
        let (prefix, id) = stem.split_at_checked(stem.len().checked_sub(CONTAINER_ID_LENGTH)?)?;
        if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return None;
        }
        match prefix {
            "docker-" => Some(Self::Docker(id)),
            "libpod-" | "libpod-conmon-" => Some(Self::Podman(id)),
            "" if parent == "docker" || above.starts_with("/ecs/") => Some(Self::Docker(id)),
            _ if prefix.ends_with(":docker:") => Some(Self::Docker(id)),
            // A container of some other runtime.
            "" => Some(Self::Other),
            // Such as `libpod-payload-`, which is part of the service around it.
            _ => None,
        }
    }

    /// A system container or a virtual machine.
    fn machine(parent: &str, name: &'a str) -> Option<Self> {
        let lxc = name.strip_prefix("lxc.payload.").or(name.strip_prefix("lxc.monitor."));
        let lxc = lxc.or(matches!(parent, "lxc" | "lxc.payload" | "lxc.monitor").then_some(name));
        let registered = between(name, "machine-", ".scope");
        // `<driver>-<id>-<name>`, with its dashes escaped under systemd.
        let domain = |text: &'a str, dash| {
            let rest =
                text.strip_prefix("qemu").or(text.strip_prefix("lxc"))?.strip_prefix(dash)?;
            let id = rest.split_once(dash).map(|(id, _)| id).filter(|id| id.parse::<u32>().is_ok());
            Some(id.unwrap_or(rest))
        };
        let plain = name.strip_suffix(".libvirt-qemu").or(name.strip_suffix(".libvirt-lxc"));
        let libvirt = registered.and_then(|text| domain(text, r"\x2d"));
        let libvirt = libvirt.or(plain.map(|text| domain(text, "-").unwrap_or(text)));
        let nspawn = between(name, "systemd-nspawn@", ".service");
        let nspawn = nspawn.or(between(name, "container@", ".service")).or(registered);
        lxc.map(Self::Lxc).or(libvirt.map(Self::Libvirt)).or(nspawn.map(Self::Machine))
    }

    fn systemd(name: &'a str) -> Option<Self> {
        match name.rsplit_once('.')?.1 {
            "service" => Some(Self::Service(name)),
            "scope" => {
                Some(between(name, "session-", ".scope").map_or(Self::Scope(name), Self::Session))
            }
            _ => None,
        }
    }
}

/// Each name in a path, after the part of the path above it.
pub fn components(path: &str) -> impl Iterator<Item = (&str, &str)> {
    path.match_indices('/').map(|(slash, _)| {
        let (above, rest) = path.split_at(slash + 1);
        (above, rest.split('/').next().unwrap_or(rest))
    })
}

/// The pod's UID, if `name` is a pod's cgroup. Under systemd it has underscores for dashes.
pub fn pod_uid<'a>(above: &str, name: &'a str) -> Option<&'a str> {
    // With mismatched drivers one name is `<pod slice>:<runtime>:<container>`.
    let name = name.split(':').next()?;
    let uid = match name.strip_suffix(".slice") {
        Some(slice) if slice.contains("kubepods") => slice.rsplit_once("-pod")?.1,
        None if above.contains("kubepods") => name.strip_prefix("pod")?,
        _ => return None,
    };
    is_uid(uid).then_some(uid)
}

fn is_uid(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit() || b"-_".contains(&byte))
}

fn between<'a>(name: &'a str, prefix: &str, suffix: &str) -> Option<&'a str> {
    name.strip_prefix(prefix)?.strip_suffix(suffix)
}
