//! Works out why a process may not be traced.

use crate::process::Pid;

const CAP_SYS_PTRACE: u32 = 19;
const IN_A_CONTAINER: &str = "In a container it takes the capability SYS_PTRACE, which this grants: \
    kubectl debug -it POD --image=IMAGE --target=CONTAINER --profile=general (or docker run --cap-add SYS_PTRACE --pid container:NAME)";

#[derive(Clone, Copy, Default)]
struct Facts {
    yama_scope: u8,
    has_capability: bool,
    is_root: bool,
    /// The process's user, if that or its group is not the caller's.
    other_user: Option<u32>,
}

/// The cause, and what to do.
pub fn explain(target: Pid) -> String {
    let (own, other) = (Pid(std::process::id()).status().ok(), target.status().ok());
    let ids = |status: &Option<crate::process::Status>, kind| {
        Vec::from_iter(status.iter().flat_map(|status| status.numbers(kind)))
    };
    let capabilities = own.as_ref().and_then(|status| u64::from_str_radix(status.field("CapEff"), 16).ok());
    let is_same = |kind| ids(&other, kind).iter().all(|id| ids(&own, kind).last() == Some(id));
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    Facts {
        yama_scope: scope.ok().and_then(|scope| scope.trim().parse().ok()).unwrap_or(0),
        has_capability: capabilities.is_some_and(|set| set & 1 << CAP_SYS_PTRACE != 0),
        is_root: ids(&own, "Uid").last() == Some(&0),
        other_user: ids(&other, "Uid").first().copied().filter(|_| !is_same("Uid") || !is_same("Gid")),
    }
    .explain()
}

impl Facts {
    fn explain(self) -> String {
        let remedy = if self.is_root {
            IN_A_CONTAINER.to_owned()
        } else {
            format!("Run this with sudo. {IN_A_CONTAINER}")
        };
        match self {
            Self { yama_scope: 3.., .. } => "Yama forbids all tracing on this machine until it is restarted \
                (kernel.yama.ptrace_scope is 3). Start the program under `vramtrace record` instead"
                .to_owned(),
            Self { has_capability: true, .. } => "tracing it is forbidden although this process has SYS_PTRACE. SELinux, \
                AppArmor or a seccomp profile may be the cause, or the process is outside this user namespace. Run this on the host, as root"
                .to_owned(),
            Self { other_user: Some(user), .. } => format!("it belongs to another user or group (user {user}). {remedy}"),
            Self { yama_scope: scope @ 1.., .. } => format!(
                "Yama lets only a privileged process trace it (kernel.yama.ptrace_scope is {scope}). {remedy}. \
                 An administrator can also allow it for all with `sysctl kernel.yama.ptrace_scope=0`"
            ),
            _ => format!("this process may not trace it, as when that has more capabilities or has changed its user. {remedy}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_is_named_with_its_remedy() {
        let plain = Facts::default();
        for (facts, words) in [
            (Facts { yama_scope: 1, ..plain }, ["ptrace_scope is 1", "sudo"]),
            (Facts { yama_scope: 2, is_root: true, ..plain }, ["ptrace_scope is 2", "--profile=general"]),
            (
                Facts { yama_scope: 3, has_capability: true, ..plain },
                ["ptrace_scope is 3", "vramtrace record"],
            ),
            (Facts { other_user: Some(1000), yama_scope: 1, ..plain }, ["user 1000", "sudo"]),
            (Facts { has_capability: true, ..plain }, ["SELinux", "on the host"]),
            (Facts { is_root: true, ..plain }, ["SYS_PTRACE", "kubectl debug"]),
        ] {
            let message = facts.explain();
            assert!(words.iter().all(|word| message.contains(word)), "{message}");
            assert!(!facts.is_root || !message.contains("sudo"), "{message}");
        }
    }
}
