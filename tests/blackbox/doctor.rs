//! Case 35: hosts that cannot run a sandbox, each staged in namespaces of the test's own.

use crate::harness::{Run, Scratch, VFSBOX};

/// Checks that after `setup`, a launch and `doctor` both give this cause and this fix.
#[track_caller]
fn diagnosed(setup: &str, cause: &str, fix: &str) {
    let user = Scratch::new();
    // The inner namespace takes root's powers away, and locks the staged mounts as a container's are.
    let staged = |command: &str| {
        user.write("stage", format!("user='unshare -U --map-user=1000 --map-group=1000'\n{setup}\nexec $user $VFSBOX {command}"));
        user.outside("unshare -Urm bash -e stage")
    };
    staged("run touch ran").code(125).says(cause).says(fix);
    assert!(!user.exists("ran"));
    let doctor = staged("doctor").code(1);
    assert!(doctor.stdout.contains(cause) && doctor.stdout.contains(fix), "{doctor}");
    assert_eq!(staged("doctor --json").code(1).json()["ok"], false);
}

#[test]
fn a_healthy_host_passes_and_the_last_run_stays_the_users() {
    let user = Scratch::new();
    user.inside(&[], "touch ~/a").fails();
    let report = user.vfsbox(&["doctor", "--json"]).run().ok().json();
    let launch = report["checks"].as_array().unwrap().last().unwrap();
    assert_eq!((&launch["name"], &launch["status"]), (&"launch".into(), &"ok".into()));
    user.denial("~/a");
}

#[test]
fn broken_settings_are_told_from_a_broken_host() {
    let user = Scratch::new();
    user.settings(r#"{"sandbox": {"enabeld": true}}"#);
    let ran = user.vfsbox(&["doctor"]).run().code(1);
    assert!(ran.stdout.contains("FAIL  settings") && ran.stdout.contains("ok    launch"), "{ran}");
}

#[test]
fn case_35_fuse_is_absent() {
    let setup =
        "mkdir -p dev; touch dev/null; mount --bind /dev/null dev/null; mount --rbind dev /dev";
    diagnosed(setup, "/dev/fuse is missing", "--device /dev/fuse");
}

#[test]
fn case_35_fuse_cannot_be_opened() {
    let setup = "install -m 0 /dev/null closed; mount --bind closed /dev/fuse";
    diagnosed(setup, "this user may not open it", "sudo setfacl -m u:");
}

#[test]
fn case_35_user_namespaces_are_off() {
    let setup = "echo 0 > /proc/sys/user/max_user_namespaces; user=";
    diagnosed(setup, "user namespaces are switched off", "user.max_user_namespaces=");
}

#[test]
fn case_35_proc_is_masked() {
    diagnosed(
        "mount --bind /dev/null /proc/uptime",
        "/proc/uptime is masked",
        "systempaths=unconfined",
    );
}

/// AppArmor itself cannot be staged, only its switch. What fails the launch is the cover.
#[test]
fn case_35_apparmor_restricts_user_namespaces() {
    let setup = "mount -t tmpfs none /proc/sys/kernel
        echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns";
    diagnosed(
        setup,
        "AppArmor allows user namespaces only",
        "doctor --apparmor-profile | sudo tee",
    );

    let user = Scratch::new();
    let profile = user.outside("cp $VFSBOX 'a b*'; './a b*' doctor --apparmor-profile").ok().stdout;
    assert!(
        profile.contains(&format!(r#""{}/a\040b\052" flags=(unconfined)"#, user.abs("."))),
        "{profile}"
    );
}

#[test]
fn case_35_vfsbox_inside_vfsbox() {
    let user = Scratch::new();
    let nested =
        |args: &[&str]| user.sandboxed(&["--ro", VFSBOX], &[&[VFSBOX], args].concat()).run();
    nested(&["run", "touch", "ran"]).code(125).says("already inside a vfsbox sandbox");
    assert!(!user.exists("ran"));
    for command in ["log", "suggest", "policy", "status", "ps"] {
        nested(&[command]).code(2).says("run it in a terminal outside");
    }
    assert!(nested(&["doctor"]).code(1).stdout.contains("already inside a vfsbox sandbox"));
}
