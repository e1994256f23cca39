//! How a person stops a workload, or limits its memory, with the tool that runs it.

use std::borrow::Cow;

use crate::sample::{Unit, Workload};

/// The step that ends the workload's processes, as the start of a sentence.
pub fn stop(workload: &Workload) -> String {
    let with = |verb: &str, command: String| format!("{verb} {workload} ({command})");
    match workload.unit() {
        Unit::Pod => format!("Delete or restart {workload}"),
        Unit::Service(name) => with("Restart", format!("systemctl restart {}", quoted(name))),
        Unit::UserUnit { uid, name } => with(
            "Stop",
            format!("systemctl --user --machine={}@ stop {}", quoted(uid), quoted(name)),
        ),
        Unit::Session(id) => {
            format!(
                "Kill the largest process of {workload}, or end that login (loginctl terminate-session {})",
                quoted(id)
            )
        }
        Unit::Scope(name) => with("Stop", format!("systemctl stop {}", quoted(name))),
        Unit::SlurmJob(id) => format!("Cancel Slurm job {id} (scancel {})", quoted(id)),
        Unit::Docker(id) => format!("Restart the Docker container (docker restart {})", short(id)),
        Unit::Podman(id) => {
            format!("Restart the Podman container (podman restart {}, as its owner)", short(id))
        }
        Unit::Lxc(name) => format!("Restart {workload}, or the system container {name} around it"),
        Unit::Machine(name) => format!("Restart {workload}, or the machine {name} around it"),
        Unit::Libvirt(id) => {
            format!("Migrate or shut down the guest (virsh shutdown {})", quoted(id))
        }
        Unit::NomadAllocation(id) => {
            format!("Restart the Nomad allocation (nomad alloc restart {})", quoted(id))
        }
        Unit::Other => format!("Stop the largest processes of {workload}"),
    }
}

/// Where its memory limit is set.
pub fn memory_limit(workload: &Workload) -> &'static str {
    match workload.unit() {
        Unit::Pod => "set resources.limits.memory",
        Unit::SlurmJob(_) => "have Slurm enforce its jobs' memory (ConstrainRAMSpace=yes)",
        Unit::Docker(_) | Unit::Podman(_) => "give it a memory limit (--memory)",
        Unit::NomadAllocation(_) => "give it a memory limit (memory_max)",
        Unit::Libvirt(_) => "give the guests no more memory than the host has",
        Unit::Lxc(_) | Unit::Other => "give it a memory limit",
        _ => "give it a memory limit (MemoryMax= under systemd)",
    }
}

/// One word for a shell, whatever a user has named the cgroup.
fn quoted(name: &str) -> Cow<'_, str> {
    shlex::try_quote(name).unwrap_or_default()
}

/// Container ids are hexadecimal, and their tools take the first twelve digits.
fn short(id: &str) -> &str {
    id.get(..12).unwrap_or(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_ends_the_one_unit_and_its_name_stays_one_word() {
        let id = "ab".repeat(32);
        for (path, command) in [
            ("/system.slice/slurmstepd.scope/job_311", "(scancel 311)"),
            (&format!("/system.slice/docker-{id}.scope"), "(docker restart abababababab)"),
            ("/system.slice/a;b c.service", "(systemctl restart 'a;b c.service')"),
            (
                "/user.slice/user-7.slice/user@7.service/app.slice/x.service",
                "--machine=7@ stop x.service)",
            ),
        ] {
            let step = stop(&Workload::at_path(path));
            assert!(step.ends_with(command), "{step}");
        }
    }
}
