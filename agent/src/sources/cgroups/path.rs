//! What a cgroup's path says about it.

#[derive(Debug, PartialEq)]
pub enum Location<'a> {
    /// Not in a pod. `unit` is the path of the workload that it belongs to.
    Plain { unit: &'a str },
    /// `pod` is the pod's own path. `container` is the id of the container that
    /// the cgroup is or lies in, which may be the sandbox.
    Pod { pod: &'a str, uid: String, container: Option<&'a str> },
}

/// The first pod in the path wins, the next component is the container, and
/// anything deeper folds into that.
pub fn locate(path: &str) -> Location<'_> {
    let mut unit = None;
    let mut start = 0;
    for name in path.split('/') {
        let end = start + name.len();
        // With mismatched drivers one name is `<pod slice>:<runtime>:<container>`.
        let pod_name = name.split(':').next().unwrap_or(name);
        if let Some(uid) = pod_uid(pod_name, &path[..start]) {
            let container = match name.rsplit_once(':') {
                Some((_, id)) => Some(id),
                None => path[end..].split('/').nth(1).and_then(container_id),
            };
            return Location::Pod { pod: &path[..start + pod_name.len()], uid, container };
        }
        if name.ends_with(".service") || name.ends_with(".scope") {
            unit = Some(&path[..end]);
        } else if [".mount", ".socket", ".swap"].iter().any(|kind| name.ends_with(kind)) {
            // systemd makes these by the hundred, and they seldom hold a task.
            unit = unit.or(Some(&path[..start.saturating_sub(1).max(1)]));
        }
        start = end + 1;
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

fn pod_uid(name: &str, ancestors: &str) -> Option<String> {
    let uid = match name.strip_suffix(".slice") {
        Some(slice) if slice.contains("kubepods") => slice.rsplit_once("-pod")?.1,
        None if ancestors.contains("kubepods") => name.strip_prefix("pod")?,
        _ => return None,
    };
    let is_uid = !uid.is_empty()
        && uid.bytes().all(|byte| byte.is_ascii_hexdigit() || b"-_".contains(&byte));
    is_uid.then(|| uid.replace('_', "-"))
}

fn container_id(name: &str) -> Option<&str> {
    // conmon carries its container's id, but is the runtime's overhead.
    if name.starts_with("crio-conmon-") {
        return None;
    }
    name.trim_end_matches(".scope").rsplit('-').next()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_workload_lies_on_the_path(path in "(/(kubepods|pod|-pod|1a|\\.slice|\\.mount|\\.scope|:|é){1,4}){1,5}") {
            let (Location::Plain { unit: anchor } | Location::Pod { pod: anchor, .. }) = locate(&path);
            prop_assert!(!anchor.is_empty() && path.starts_with(anchor));
        }
    }
}
