//! Embeds the sources of the SDK, so that `dashr plugin new` needs no checkout and no registry.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const CRATES: [&str; 6] = ["abi", "api", "macros", "registry", "sdk", "wire"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("..");
    let mut files = vec![PathBuf::from("LICENSE")];
    for name in CRATES {
        let folder = Path::new("core").join(name);
        println!("cargo::rerun-if-changed=../{}/src", folder.display());
        files.push(folder.join("Cargo.toml"));
        collect(&root, &folder.join("src"), &mut files)?;
    }
    files.sort();
    let mut table = String::from("&[\n");
    for file in files {
        let path = format!("/../{}", file.display());
        writeln!(
            table,
            "({file:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))),"
        )?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("sdk.rs"), table + "]")?)
}

fn collect(root: &Path, folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(root.join(folder))? {
        let path = folder.join(entry?.file_name());
        if root.join(&path).is_dir() {
            collect(root, &path, files)?;
        } else if path.extension().is_some_and(|it| it == "rs") {
            files.push(path);
        }
    }
    Ok(())
}
