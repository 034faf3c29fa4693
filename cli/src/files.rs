//! Finds and reads what `-f` names.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use sluice_files::Bag;

use crate::{Error, output};

pub(crate) fn read<B: Bag>(paths: &[PathBuf], recursive: bool, namespace: &str) -> Result<B, Error> {
    let mut objects = B::default();
    for path in paths {
        if path == Path::new("-") {
            let mut content = Vec::new();
            io::stdin().read_to_end(&mut content).map_err(Error::file("standard input"))?;
            sluice_files::read(&mut objects, "standard input", &content, namespace)?;
            continue;
        }
        let files = if path.is_dir() { manifests(path, recursive)? } else { vec![path.clone()] };
        if files.is_empty() {
            let hint = if recursive { "" } else { " (-R reads the folders inside it)" };
            return Err(Error::NotFound(format!("{}: no .json, .yaml or .yml file{hint}", path.display())));
        }
        let mut unrelated = 0;
        for file in files {
            let content = fs::read(&file).map_err(Error::file(&file))?;
            match sluice_files::read(&mut objects, &file.display().to_string(), &content, namespace) {
                Err(_) if file != *path && sluice_files::is_unrelated(&content) => unrelated += 1,
                outcome => outcome?,
            }
        }
        if unrelated > 0 {
            let files = output::count(unrelated, "file");
            output::complain(
                "warning",
                &format!("{}: passed over {files} with no Kubernetes object", path.display()),
            );
        }
    }
    Ok(objects)
}

/// In order of name, so that which object replaces which does not depend on the file system.
fn manifests(folder: &Path, recursive: bool) -> Result<Vec<PathBuf>, Error> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries.map_err(Error::file(folder))?;
    entries.sort_by_key(fs::DirEntry::file_name);
    let mut files = Vec::new();
    for entry in entries {
        let path = entry.path();
        // Hidden entries, such as .git and editors' lock files, are not manifests.
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        // This does not follow links, so a link to a parent makes no loop.
        if entry.file_type().map_err(Error::file(&path))?.is_dir() {
            if recursive {
                files.extend(manifests(&path, true)?);
            }
        } else if path
            .extension()
            .is_some_and(|it| ["json", "yaml", "yml"].iter().any(|known| it.eq_ignore_ascii_case(known)))
        {
            files.push(path);
        }
    }
    Ok(files)
}
