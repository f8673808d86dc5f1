//! `distro/install.sh`, with a script in the place of the binary.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use dashr_testbed::{Bed, Run, eventually};
use nix::sys::signal::Signal;

use super::{checkout, text};
use crate::{bed, has};

/// An archive and its checksum, whose `dashr` runs these lines.
fn archive(bed: &Bed, name: &str, lines: &str) -> String {
    let program = bed.write(format!("{name}/dashr"), format!("#!/bin/sh\n{lines}\n"));
    fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    let pack =
        format!("tar -czf {name}.tar.gz {name} && sha256sum {name}.tar.gz > {name}.tar.gz.sha256");
    bed.spawn(bed.program("sh").args(["-c", &pack])).wait().exits(0);
    format!("{name}.tar.gz")
}

fn command(bed: &Bed, arguments: &[&str]) -> std::process::Command {
    let mut command = bed.program("sh");
    command
        .arg(checkout().join("distro/install.sh"))
        .args(["--prefix", "my prefix"])
        .args(arguments);
    command
}

fn install(bed: &Bed, arguments: &[&str]) -> Run {
    bed.spawn(&mut command(bed, arguments)).wait()
}

fn link(bed: &Bed) -> PathBuf {
    bed.work.join("my prefix/bin/dashr")
}

fn version(bed: &Bed) -> String {
    bed.spawn(&mut bed.program(link(bed))).wait().exits(0).stdout.trim().into()
}

#[test]
fn it_installs_upgrades_and_uninstalls() {
    let bed = bed();
    for name in ["one", "two", "three"] {
        let archive = archive(&bed, name, &format!("echo {name}"));
        has(&install(&bed, &[&archive]).exits(0).stdout, &["Installed", "PATH"]);
        install(&bed, &[&archive]).exits(0);
        assert_eq!(version(&bed), name);
    }
    assert_eq!(fs::read_dir(bed.work.join("my prefix/lib/dashr")).unwrap().count(), 2);
    install(&bed, &["--uninstall"]).exits(0);
    assert!(!link(&bed).is_symlink() && !bed.exists("my prefix/lib/dashr"));
}

#[test]
fn a_failed_upgrade_leaves_the_old_version() {
    let bed = bed();
    install(&bed, &[&archive(&bed, "old", "echo old")]).exits(0);
    let (new, broken) = (archive(&bed, "new", "echo new"), archive(&bed, "broken", "exit 1"));
    has(
        &install(&bed, &[&new, "--sha256", &"0".repeat(64)]).exits(1).stderr,
        &["nothing was changed"],
    );
    has(&install(&bed, &[&broken]).exits(1).stderr, &["does not run on this machine"]);
    has(&install(&bed, &["absent.tar.gz"]).exits(1).stderr, &["cannot read absent.tar.gz"]);

    let slow = archive(&bed, "slow", "touch unpacked; while [ -e unpacked ]; do sleep 0.05; done");
    let running = bed.spawn(&mut command(&bed, &[&slow]));
    eventually("the archive to be unpacked", || bed.exists("unpacked"));
    running.signal(Signal::SIGKILL);
    running.wait();
    fs::remove_file(bed.work.join("unpacked")).unwrap();
    assert_eq!(version(&bed), "old");

    let checksum = bed.read("new.tar.gz.sha256").to_uppercase().replace('\n', "\r\n");
    bed.write("new.tar.gz.sha256", format!("\u{feff}{checksum}"));
    install(&bed, &[&new]).exits(0);
    assert_eq!(version(&bed), "new");
}

#[test]
fn it_leaves_a_dashr_that_it_did_not_install() {
    let bed = bed();
    bed.write(link(&bed), "from cargo");
    let said = install(&bed, &[&archive(&bed, "new", "echo new")]).exits(1).stderr;
    has(&said, &[text(&link(&bed)), "was not put there by this script"]);
    assert_eq!(bed.read(link(&bed)), "from cargo");
}

#[test]
fn of_a_release_it_takes_this_machines_archive() {
    let bed = bed();
    let own = format!("dashr-9.0.0-{}-{}", std::env::consts::ARCH, std::env::consts::OS);
    let list = || bed.spawn(bed.program("sh").args(["-c", "sha256sum *.gz > SHA256SUMS"])).wait();
    archive(&bed, "dashr-9.0.0-other-linux", "echo other");
    archive(&bed, &format!("{own}-offline"), "echo offline");
    list().exits(0);
    has(&install(&bed, &["."]).exits(1).stderr, &["has no archive for"]);
    archive(&bed, &own, "echo own");
    list().exits(0);
    install(&bed, &["."]).exits(0);
    assert_eq!(version(&bed), "own");
}
