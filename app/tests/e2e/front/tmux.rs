//! The binary in a real terminal: a tmux server of the test's own.

use std::time::{Duration, Instant};

use dashr_testbed::{Bed, Signal, descendants};

/// Long enough for a loaded machine to build the Python environment first.
const DEADLINE: Duration = Duration::from_secs(300);
/// Runs the binary, says how it ended and whether the terminal is as it was, and stays.
const SHELL: &str = r#"before=$(stty -g); "$@"; status=$?
[ "$before" = "$(stty -g)" ] && echo "exit $status, restored" || echo "exit $status, raw"; exec cat"#;

/// A preset with no kernel, which starts quickest.
pub const FLAT: [&str; 2] = ["--preset", "standard"];

pub struct Terminal<'a> {
    bed: &'a Bed,
    folder: tempfile::TempDir,
}

impl<'a> Terminal<'a> {
    /// Opens the UI on the scripted model, and waits until its session has started.
    pub fn open(bed: &'a Bed, flags: &[&str]) -> Self {
        Self::through(bed, &[], flags)
    }

    /// The same, with a program such as `env` before the binary.
    pub fn through(bed: &'a Bed, program: &[&str], flags: &[&str]) -> Self {
        let model = bed.model_flags();
        let model: Vec<_> = model.iter().map(String::as_str).collect();
        let terminal =
            Self::run(bed, &[program, &[bed.binary.to_str().unwrap()], &model, flags].concat());
        terminal.shows("compat/mock");
        terminal
    }

    /// Starts the binary with just these arguments, on 80 columns and 30 rows.
    pub fn bare(bed: &'a Bed, args: &[&str]) -> Self {
        Self::run(bed, &[&[bed.binary.to_str().unwrap()], args].concat())
    }

    fn run(bed: &'a Bed, command: &[&str]) -> Self {
        let terminal = Self { bed, folder: tempfile::tempdir().unwrap() };
        let start = ["new-session", "-d", "-x", "80", "-y", "30", "sh", "-c", SHELL, "sh"];
        terminal.tmux(&[&start[..], command].concat());
        terminal
    }

    pub fn tmux(&self, args: &[&str]) -> String {
        let mut command = self.bed.program("tmux");
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(self.folder.path().join("socket"));
        let output =
            command.env("LC_ALL", "C.UTF-8").args(args).output().expect("these tests need tmux");
        assert!(
            output.status.success(),
            "tmux {args:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Presses keys by tmux's names for them.
    pub fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    pub fn write(&self, text: &str) {
        self.tmux(&["send-keys", "-l", "--", text]);
    }

    pub fn enter(&self, text: &str) {
        self.write(text);
        self.press(&["Enter"]);
    }

    pub fn paste(&self, text: &str) {
        self.tmux(&["set-buffer", "--", text]);
        self.tmux(&["paste-buffer", "-p"]);
    }

    /// Gives a reader of all that the terminal is sent from now on.
    pub fn record(&self) -> impl Fn() -> String {
        let file = self.bed.write(self.folder.path().join("recording"), "");
        self.tmux(&["pipe-pane", &format!("cat >> {}", file.display())]);
        move || String::from_utf8_lossy(&std::fs::read(&file).unwrap()).into()
    }

    /// The scrollback and the screen.
    pub fn text(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-S", "-"]).trim_end().to_owned()
    }

    /// The value of one of tmux's formats, such as `#{cursor_x}`.
    pub fn value(&self, format: &str) -> String {
        self.tmux(&["display-message", "-p", format]).trim().to_owned()
    }

    /// Waits for a text, and returns all that is shown then.
    #[track_caller]
    pub fn shows(&self, wanted: &str) -> String {
        self.until(wanted, |text| text.contains(wanted))
    }

    /// Waits for a text, and then until no turn or command is running.
    #[track_caller]
    pub fn rests_after(&self, wanted: &str) -> String {
        let is_idle = |text: &str| !text.contains("· esc stops") && text.contains("compat/");
        self.until(wanted, |text| text.contains(wanted) && is_idle(text))
    }

    #[track_caller]
    pub fn until(&self, what: &str, condition: impl Fn(&str) -> bool) -> String {
        let started = Instant::now();
        loop {
            let text = self.text();
            if condition(&text) {
                return text;
            }
            let has_ended = text.lines().last().is_some_and(|line| line.starts_with("exit "));
            assert!(!has_ended && started.elapsed() < DEADLINE, "waited for {what:?}:\n{text}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn signal(&self, signal: Signal) {
        let binary = descendants(self.value("#{pane_pid}").parse().unwrap())[0];
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(binary as i32), signal).unwrap();
    }

    /// Quits, and checks that the terminal is as it was.
    #[track_caller]
    pub fn quit(&self) -> String {
        self.press(&["C-d"]);
        self.shows("exit 0, restored")
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        let mut command = self.bed.program("tmux");
        drop(command.arg("-S").arg(self.folder.path().join("socket")).arg("kill-server").output());
    }
}
