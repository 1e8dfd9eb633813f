//! What keeps a Linux host from running a sandbox. These checks only read, so a failed launch
//! can afford them.

use std::fs::{self, OpenOptions};
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::{Uid, User};

use super::Check;
use crate::error::{Context, Result};
use crate::text;

const PROFILE: &str = include_str!("../../scripts/vfsbox.apparmor");
/// Where the shipped profile expects the binary.
const PACKAGED_PATH: &str = "/usr/{,local/}bin/vfsbox";
/// The kernel keeps these empty for mounts, so a mount there hides nothing.
const PROC_MOUNT_POINTS: &[&str] = &["/proc/sys/fs/binfmt_misc", "/proc/fs/nfsd"];
const MOUNTS: &str = "/proc/self/mountinfo";
const CAP_SYS_ADMIN: u64 = 1 << 21;

/// Reads a file, and says nothing if it cannot.
pub(super) const READ_DENIED: &str = "(: < denied) 2>&-";

/// Looks at the host, in the light of why a launch has just failed, if one has.
pub(super) fn checks(failure: Option<&str>) -> Vec<Check> {
    if is_nested() {
        return vec![Check::failed(
            "nesting",
            "this is already inside a vfsbox sandbox, which has no /dev/fuse to start another with",
            "run the command without vfsbox, since it is confined already; to confine it further, \
             add the flags to the outer vfsbox",
        )];
    }
    let mounts = read(MOUNTS);
    let mounts: Vec<_> = mounts.lines().filter_map(Mount::parse).collect();
    vec![kernel(), fuse(), user_namespaces(failure), proc(&mounts), inotify()]
}

/// Whether this process runs in a sandbox of vfsbox's.
pub fn is_nested() -> bool {
    read(MOUNTS).lines().filter_map(Mount::parse).any(|mount| mount.point == "/" && mount.is_vfsbox)
}

/// The AppArmor profile for the binary that is running.
pub fn apparmor_profile() -> Result<String> {
    let binary = std::env::current_exe().context("cannot find vfsbox's own binary")?;
    // A profile's path is a glob. AppArmor reads any byte written in octal as itself.
    let escape = |byte: &u8| match byte {
        b'/' | b'.' | b'-' | b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => {
            char::from(*byte).into()
        }
        _ => format!("\\{byte:03o}"),
    };
    let path: String = binary.as_os_str().as_encoded_bytes().iter().map(escape).collect();
    Ok(PROFILE.replace(PACKAGED_PATH, &path))
}

/// A small file of the kernel's, or nothing if this kernel lacks it.
fn read(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).trim().to_owned()
}

/// A field of this process's status.
fn status(field: &str) -> String {
    let status = read("/proc/self/status");
    status.lines().find_map(|line| line.strip_prefix(field)).unwrap_or_default().trim().to_owned()
}

struct Mount<'a> {
    point: &'a str,
    is_vfsbox: bool,
}

impl<'a> Mount<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (mount, filesystem) = line.split_once(" - ")?;
        let is_vfsbox = filesystem.starts_with("fuse")
            && filesystem.split([' ', '.']).any(|word| word == "vfsbox");
        Some(Self { point: mount.split(' ').nth(4)?, is_vfsbox })
    }
}

fn in_container() -> bool {
    ["/.dockerenv", "/run/.containerenv"].iter().any(|marker| Path::new(marker).exists())
        || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
}

fn kernel() -> Check {
    let release = read("/proc/sys/kernel/osrelease");
    let version: Vec<u32> = release.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
    let found = format!("Linux {release}");
    match version[..] {
        [major, minor, ..] if (major, minor) < (5, 15) => {
            Check::failed("kernel", found + " is too old", "use Linux 5.15 or later")
        }
        [major, minor, ..] if (major, minor) < (6, 12) => Check::noted(
            "kernel",
            found
                + " cannot keep abstract sockets out of reach, so commands get the network through vfsbox's proxy",
            "for the host's own network, use Linux 6.12 or later",
        ),
        _ => Check::passed("kernel", found),
    }
}

fn fuse() -> Check {
    const PASS_DEVICE: &str = "start the container with --device /dev/fuse";
    let Err(error) = OpenOptions::new().read(true).write(true).open("/dev/fuse") else {
        return Check::passed("fuse", "/dev/fuse opens");
    };
    let (found, fix) = match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::ENOENT) if in_container() => {
            ("/dev/fuse is missing".into(), PASS_DEVICE.into())
        }
        Some(Errno::ENOENT) => (
            "/dev/fuse is missing".into(),
            format!("sudo modprobe fuse\nor, in a container, {PASS_DEVICE}"),
        ),
        Some(Errno::EACCES) => {
            let uid = Uid::effective();
            let user = User::from_uid(uid).ok().flatten().map_or(uid.to_string(), |user| user.name);
            let entry = format!("u:{user}:rw");
            let fix = format!("sudo setfacl -m {} /dev/fuse", text::quote(&entry));
            ("/dev/fuse is there, but this user may not open it".into(), fix)
        }
        Some(Errno::EPERM) => (
            "/dev/fuse is there, but the device cgroup forbids it".into(),
            format!("{PASS_DEVICE}\nor, in a systemd unit, set DeviceAllow=/dev/fuse"),
        ),
        _ => (format!("/dev/fuse does not open: {error}"), "sudo modprobe fuse".into()),
    };
    Check::failed("fuse", found, fix)
}

fn user_namespaces(failure: Option<&str>) -> Check {
    const NAME: &str = "namespaces";
    let is_admin =
        u64::from_str_radix(&status("CapEff:"), 16).is_ok_and(|set| set & CAP_SYS_ADMIN != 0);
    // Namespaces cannot be turned on for one program, so the choice is the administrator's.
    let switched_off = |key: &str, on: u32| {
        let fix = format!(
            "vfsbox needs them; this machine's administrator can allow them with\n\
             echo {key}={on} | sudo tee /etc/sysctl.d/60-userns.conf && sudo sysctl --system"
        );
        Check::failed(NAME, format!("user namespaces are switched off ({key} is 0)"), fix)
    };
    let label = read("/proc/self/attr/apparmor/current");
    let refused = failure.is_some_and(|failure| failure.contains("namespace"));

    if read("/proc/sys/user/max_user_namespaces") == "0" {
        switched_off("user.max_user_namespaces", 15000)
    } else if !is_admin && read("/proc/sys/kernel/unprivileged_userns_clone") == "0" {
        switched_off("kernel.unprivileged_userns_clone", 1)
    } else if !is_admin
        && read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1"
        && matches!(label.as_str(), "" | "unconfined")
    {
        let binary = std::env::current_exe().unwrap_or_else(|_| "vfsbox".into());
        let fix = format!(
            "give it one:\n{} doctor --apparmor-profile | sudo tee /etc/apparmor.d/vfsbox\n\
             sudo apparmor_parser --replace /etc/apparmor.d/vfsbox",
            text::quote(&binary)
        );
        Check::failed(
            NAME,
            "AppArmor allows user namespaces only to programs with a profile, and vfsbox has none",
            fix,
        )
    } else if label.ends_with("(enforce)")
        && (label.starts_with("docker")
            || label.starts_with("containers-")
            || label.starts_with("cri-"))
    {
        let found =
            format!("the container's AppArmor profile, {}, forbids mounts", text::show(&label));
        Check::failed(NAME, found, "start the container with --security-opt apparmor=unconfined")
    } else if refused && status("Seccomp:") == "2" {
        Check::failed(
            NAME,
            "a seccomp filter forbids user namespaces, as Docker's default one does",
            "start the container with --security-opt seccomp=unconfined\n\
             or, in a systemd unit, leave out RestrictNamespaces=",
        )
    } else {
        Check::passed(NAME, "nothing is set to forbid user namespaces")
    }
}

fn proc(mounts: &[Mount<'_>]) -> Check {
    if mounts.is_empty() {
        return Check::failed("proc", "/proc is not mounted", "sudo mount -t proc proc /proc");
    }
    let mut points = mounts.iter().map(|mount| mount.point);
    match points.find(|point| point.starts_with("/proc/") && !PROC_MOUNT_POINTS.contains(point)) {
        None => Check::passed("proc", "no part of /proc is masked"),
        Some(point) => Check::failed(
            "proc",
            format!(
                "{} is masked, so the kernel refuses a sandbox its own /proc",
                text::show(point)
            ),
            "start the container with --security-opt systempaths=unconfined (Docker)\n\
             or with --security-opt 'unmask=/proc/*' (Podman)",
        ),
    }
}

fn inotify() -> Check {
    match read("/proc/sys/fs/inotify/max_user_watches").parse::<u32>() {
        Ok(watches @ 16384..) => Check::passed("inotify", format!("up to {watches} watches")),
        _ => Check::noted(
            "inotify",
            "there are few watches to be had, so large trees are not kept in the cache between runs",
            "sudo sysctl fs.inotify.max_user_watches=524288",
        ),
    }
}
