//! What a cgroup's path says about it.

use crate::sample::{
    Unit,
    unit::{components, pod_uid},
};

#[derive(Debug, PartialEq)]
pub enum Location<'a> {
    /// Not in a pod. `unit` is the path of the workload that it belongs to.
    Plain { unit: &'a str },
    /// `pod` is the pod's own path. `container` is the id of the container that
    /// the cgroup is or lies in, which may be the sandbox.
    Pod { pod: &'a str, uid: String, container: Option<&'a str> },
}

/// The first pod in the path wins, the next component is the container, and anything deeper folds
/// into that. Outside pods the workload is the innermost service, scope, container or job.
pub fn locate(path: &str) -> Location<'_> {
    let mut unit = None;
    for (above, name) in components(path) {
        let (start, end) = (above.len(), above.len() + name.len());
        if let Some(uid) = pod_uid(above, name) {
            // With mismatched drivers one name is `<pod slice>:<runtime>:<container>`.
            let container = match name.rsplit_once(':') {
                Some((_, id)) => Some(id),
                None => path[end..].split('/').nth(1).and_then(container_id),
            };
            let pod = &path[..name.find(':').map_or(end, |colon| start + colon)];
            return Location::Pod { pod, uid: uid.replace('_', "-"), container };
        }
        if Unit::at(above, name).is_some() {
            unit = Some(&path[..end]);
        } else if [".mount", ".socket", ".swap"].iter().any(|kind| name.ends_with(kind)) {
            // systemd makes these by the hundred, and they seldom hold a task.
            unit = unit.or(Some(&path[..(start - 1).max(1)]));
        }
    }
    Location::Plain { unit: unit.unwrap_or(path) }
}

/// The UID of the pod that a cgroup lies in. From inside a cgroup namespace, the path
/// may start below `kubepods`.
pub fn pod_of(path: &str) -> Option<String> {
    let rooted = path.strip_prefix("/..").map(|rest| format!("/kubepods{rest}"));
    match locate(rooted.as_deref().unwrap_or(path)) {
        Location::Pod { uid, .. } => Some(uid),
        Location::Plain { .. } => None,
    }
}

fn container_id(name: &str) -> Option<&str> {
    // conmon carries its container's id, but is the runtime's overhead.
    if name.starts_with("crio-conmon-") {
        return None;
    }
    let id = name.trim_end_matches(".scope").rsplit('-').next()?;
    Some(id.trim_start_matches("kata_"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sample::Workload;

    #[test]
    fn every_runtime_layout_gives_pod_and_container() {
        let slice = "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod12_ab.slice";
        let kind = "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod12_ab.slice";
        let mismatched = "/system.slice/containerd.service/kubepods-burstable-pod12_ab.slice";
        let cases = [
            ("/kubepods/burstable/pod12-ab", "/c0ffee", Some("c0ffee")),
            ("/kubepods/pod12-ab", "/c0ffee/init.scope", Some("c0ffee")),
            ("/kubepods/pod12-ab", "/c0ffee/kubepods/pod99/beef", Some("c0ffee")),
            ("/kubepods/pod12-ab", "", None),
            ("/kubepods/pod12-ab", "/kata_c0ffee", Some("c0ffee")),
            ("/docker/beef/kubepods/pod12-ab", "/crio-c0ffee", Some("c0ffee")),
            (slice, "/cri-containerd-c0ffee.scope", Some("c0ffee")),
            (slice, "/docker-c0ffee.scope", Some("c0ffee")),
            (slice, "/crio-c0ffee.scope/container", Some("c0ffee")),
            (slice, "/crio-conmon-c0ffee.scope", None),
            (kind, "/cri-containerd-c0ffee.scope", Some("c0ffee")),
            (mismatched, ":cri-containerd:c0ffee", Some("c0ffee")),
        ];
        for (pod, rest, container) in cases {
            let expected = Location::Pod { pod, uid: "12-ab".into(), container };
            assert_eq!(locate(&format!("{pod}{rest}")), expected);
        }
    }

    #[test]
    fn other_cgroups_belong_to_their_unit() {
        let cases = [
            ("/", "/"),
            ("/podruntime/kubelet", "/podruntime/kubelet"),
            ("/kubepods/podinfo", "/kubepods/podinfo"),
            (
                "/kubepods.slice/kubepods-burstable.slice",
                "/kubepods.slice/kubepods-burstable.slice",
            ),
            ("/system.slice/a\\x2db.service/payload", "/system.slice/a\\x2db.service"),
            (
                "/user.slice/user@1.service/app.slice/x.scope",
                "/user.slice/user@1.service/app.slice/x.scope",
            ),
            ("/system.slice/boot.mount", "/system.slice"),
            ("/dev-mqueue.mount", "/"),
        ];
        for (path, unit) in cases {
            assert_eq!(locate(path), Location::Plain { unit });
        }
    }

    #[test]
    fn a_workload_is_what_a_person_would_stop() {
        use Unit::*;
        let (id, uuid) = (&*"c0".repeat(32), "0f8fad5b-d9cb-469f-a165-70867728950e");
        // The workload's path, what lies beneath it, and its unit.
        let cases = [
            ("/system.slice/slurmstepd.scope/job_311", "/step_batch/user/task_0", SlurmJob("311")),
            (
                "/system.slice/n1_slurmstepd.scope/sEKNKTV3WPV500",
                "/step_0",
                SlurmJob("sEKNKTV3WPV500"),
            ),
            ("/system.slice/slurmstepd.scope", "/system", Other),
            ("/slurm_n1/uid_1000/job_7", "/step_0/task_1", SlurmJob("7")),
            ("/lxc.payload.web", "/system.slice", Lxc("web")),
            ("/lxc.payload.web/system.slice/db.service", "/main", Lxc("web")),
            ("/lxc.payload.web/system.slice/docker-ID.scope", "", Lxc("web")),
            ("/lxc.payload/web", "/openrc.db", Lxc("web")),
            ("/lxc/101", "/ns", Lxc("101")),
            ("/lxc/101/ns/init.scope", "", Lxc("101")),
            ("/qemu.slice/100.scope", "", Scope("100.scope")),
            ("/machine.slice/systemd-nspawn@a.service", "/supervisor", Machine("a")),
            ("/machine.slice/machine-a.scope/payload/system.slice/db.service", "", Machine("a")),
            ("/machine.slice/libpod-ID.scope", "/container", Podman(id)),
            ("/libpod_parent/libpod-ID", "/sub", Podman(id)),
            ("USER/user.slice/libpod-ID.scope", "/container", Podman(id)),
            ("/system.slice/quadlet.service", "/libpod-payload-ID", Service("quadlet.service")),
            ("/docker/ID", "/sub", Docker(id)),
            ("/docker/ID/system.slice/db.service", "", Docker(id)),
            ("/system.slice/docker-ID.scope", "/sub", Docker(id)),
            ("USER/user.slice/docker-ID.scope", "", Docker(id)),
            ("/system.slice/ci.service/docker/ID", "", Docker(id)),
            ("/system.slice/containerd.service/system.slice:docker:ID", "", Docker(id)),
            ("/ecs/task/ID", "", Docker(id)),
            ("/default/ID/system.slice/db.service", "", Other),
            (r"/machine.slice/machine-qemu\x2d5\x2dweb.scope", "/libvirt/vcpu0", Libvirt("5")),
            (r"/machine.slice/machine-qemu\x2dweb.scope", "/emulator", Libvirt("web")),
            ("/machine/qemu-5-web.libvirt-qemu", "/emulator", Libvirt("5")),
            ("/nomad.slice/share.slice/UUID.web.scope", "", NomadAllocation(uuid)),
            ("/nomad/UUID.web", "/sub", NomadAllocation(uuid)),
            ("/user.slice/user-1000.slice/session-3.scope", "", Session("3")),
            ("USER/app.slice/x.service", "/sub", UserUnit { uid: "1000", name: "x.service" }),
            ("USER/init.scope", "", Service("user@1000.service")),
            ("/system.slice/a.service/payload/b.service", "", Service("a.service")),
            ("/kubepods/pod12-ab", "", Pod),
            ("/system.slice", "", Other),
            ("/", "", Other),
        ];
        let expand = |text: &str| {
            let user = "/user.slice/user-1000.slice/user@1000.service";
            text.replace("USER", user).replace("UUID", uuid).replace("ID", id)
        };
        for (top, beneath, unit) in cases {
            let (top, path) = (expand(top), expand(top) + &expand(beneath));
            let (Location::Plain { unit: found } | Location::Pod { pod: found, .. }) =
                locate(&path);
            assert_eq!((found, Workload::at_path(found).unit()), (&*top, unit));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_workload_lies_on_the_path(path in "(/(kubepods|pod|-pod|1a|\\.slice|\\.mount|\\.scope|:|é{32}|lxc|nomad|docker|machine-qemu|a{64}){1,4}){1,5}") {
            let (Location::Plain { unit: anchor } | Location::Pod { pod: anchor, .. }) = locate(&path);
            prop_assert!(!anchor.is_empty() && path.starts_with(anchor));
            prop_assert_eq!(Workload::at_path(anchor).unit() == Unit::Pod, pod_of(&path).is_some());
        }
    }
}
