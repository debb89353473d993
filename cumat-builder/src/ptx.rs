//! A build's modules, and the folder that stores them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::{CudaBuilderError, Modules};

const INDEX: &str = "modules.rs";

/// A checked PTX module for each kernel of a crate.
#[derive(Clone, Debug)]
pub struct Ptx {
    pub(crate) notice: String,
    pub(crate) modules: Modules,
}

impl Ptx {
    /// Each kernel's name and module, in the order of the names.
    pub fn modules(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.modules.iter().map(|(name, text)| (name.as_str(), text.as_str()))
    }

    /// Writes `NAME.ptx` for each kernel, and removes the folder's other `.ptx` files.
    ///
    /// It also writes `modules.rs`, to `include!`: a `&[(&str, &str)]` like [`Ptx::modules`].
    pub fn write_to(&self, folder: impl AsRef<Path>) -> Result<(), CudaBuilderError> {
        let folder = folder.as_ref();
        fs::create_dir_all(folder).map_err(CudaBuilderError::io("create", folder))?;
        let files = self.files(folder);
        for path in stored_modules(folder)?.iter().filter(|&path| !files.contains_key(path)) {
            fs::remove_file(path).map_err(CudaBuilderError::io("remove", path))?;
        }
        files.iter().try_for_each(|(path, text)| store(path, text))
    }

    /// Fails if [`Ptx::write_to`] would change the folder by a byte.
    pub fn check_stored(&self, folder: impl AsRef<Path>) -> Result<(), CudaBuilderError> {
        let (files, stored) = (self.files(folder.as_ref()), stored_modules(folder.as_ref())?);
        let changed = files.iter().find(|(path, text)| !holds(path, text)).map(|(path, _)| path);
        match changed.or(stored.iter().find(|&path| !files.contains_key(path))) {
            Some(path) => Err(CudaBuilderError::Stale { path: path.clone() }),
            None => Ok(()),
        }
    }

    fn files(&self, folder: &Path) -> BTreeMap<PathBuf, String> {
        let mut index = format!("{}&[\n", self.notice);
        let mut files = BTreeMap::new();
        for (name, text) in self.modules() {
            index += &format!("    (\"{name}\", include_str!(\"{name}.ptx\")),\n");
            files.insert(folder.join(format!("{name}.ptx")), text.to_owned());
        }
        files.insert(folder.join(INDEX), index + "]\n");
        files
    }
}

/// Leaves a file that is right untouched, so that cargo does not rebuild what embeds it.
pub(crate) fn store(path: &Path, text: &str) -> Result<(), CudaBuilderError> {
    if holds(path, text) {
        Ok(())
    } else {
        fs::write(path, text).map_err(CudaBuilderError::io("write", path))
    }
}

fn holds(path: &Path, text: &str) -> bool {
    fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes())
}

fn stored_modules(folder: &Path) -> Result<Vec<PathBuf>, CudaBuilderError> {
    let list = || fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect();
    let paths: std::io::Result<Vec<_>> = list();
    let mut paths = paths.map_err(CudaBuilderError::io("list", folder))?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "ptx"));
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_stale_until_it_is_written_and_keeps_other_files() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path();
        let ptx = Ptx { notice: "// n\n".into(), modules: [("a".into(), "text".into())].into() };
        for stale in ["a.ptx", INDEX, "left_over.ptx"] {
            ptx.write_to(folder).unwrap();
            fs::write(folder.join("notes.txt"), "mine").unwrap();
            ptx.check_stored(folder).unwrap();

            fs::write(folder.join(stale), "other").unwrap();
            let error = ptx.check_stored(folder).unwrap_err();
            assert!(matches!(error, CudaBuilderError::Stale { path } if path.ends_with(stale)));
        }
        ptx.write_to(folder).unwrap();
        ptx.check_stored(folder).unwrap();
        assert!(holds(&folder.join("notes.txt"), "mine"));
        assert!(holds(&folder.join(INDEX), "// n\n&[\n    (\"a\", include_str!(\"a.ptx\")),\n]\n"));
    }
}
