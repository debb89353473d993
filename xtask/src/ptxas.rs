//! Assembles the committed PTX as a driver would, and reports what each kernel needs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::ptx::CRATES;

#[path = "../../cumat-host/src/driver/cuda/specialise.rs"]
mod specialise;

/// The oldest supported GPU, the A100, and one of each later generation.
const CAPABILITIES: [(i32, i32); 6] = [(7, 5), (8, 0), (8, 6), (9, 0), (10, 0), (12, 0)];

const NO_LOCAL_MEMORY: &str = " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads";

pub fn run(shell: &Shell) -> Result<()> {
    let version = cmd!(shell, "ptxas --version").read();
    let assembler = &Assembler {
        version: version.context("running ptxas, which comes with the CUDA toolkit")?,
        reports: shell.create_dir("target/ptxas")?,
    };
    let mut paths = Vec::new();
    for (_, folder) in CRATES {
        paths.extend(shell.read_dir(folder)?);
    }
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "ptx"));

    // Kernels with like names take like times, so each thread takes every nth.
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let rows = thread::scope(|scope| {
        let share = |first| paths.iter().skip(first).step_by(threads).map(|it| assembler.row(it));
        let workers = (0..threads).map(|i| scope.spawn(move || Vec::from_iter(share(i))));
        let workers = Vec::from_iter(workers);
        let rows = workers.into_iter().flat_map(|it| it.join().expect("a worker panicked"));
        rows.collect::<Result<Vec<_>>>()
    });
    let mut rows = rows?;
    rows.sort_by(|a, b| a.name.cmp(&b.name));

    let header = CAPABILITIES.map(|capability| format!("{:>8}", architecture(capability)));
    println!("{:<24}{}", "registers", header.concat());
    for Row { name, registers, .. } in &rows {
        println!("{name:<24}{registers}");
    }
    let spills = String::from_iter(rows.into_iter().map(|row| row.spills));
    ensure!(spills.is_empty(), "these kernels use local memory:{spills}");
    Ok(())
}

fn architecture((major, minor): (i32, i32)) -> String {
    format!("sm_{major}{minor}")
}

/// One kernel's results, as text.
#[derive(Default)]
struct Row {
    name: String,
    registers: String,
    spills: String,
}

struct Assembler {
    version: String,
    /// Earlier reports, by a hash of all that they depend on.
    reports: PathBuf,
}

impl Assembler {
    fn row(&self, path: &Path) -> Result<Row> {
        let name = path.file_stem().unwrap_or_default().display();
        let ptx = fs::read_to_string(path).with_context(|| format!("reading {name}"))?;
        let mut row = Row { name: name.to_string(), ..Row::default() };
        let is_own = path.parent().is_some_and(|folder| folder.ends_with(CRATES[0].1));
        // The cap on such a kernel's registers follows from a rule, so it may spill.
        let is_function = row.name.contains("__");
        for capability in CAPABILITIES {
            let arch = architecture(capability);
            let report = match is_own || is_function {
                true => self.report(&specialise::specialise(&ptx, capability), &arch),
                false => self.report(&specialise::specialise_users(&ptx, capability), &arch),
            };
            let report = report.with_context(|| format!("assembling {name} for {arch}"))?;
            let registers = report.split("Used ").nth(1).and_then(|rest| rest.split(' ').next());
            row.registers += &format!("{:>8}", registers.context("ptxas gave no register count")?);
            if !report.contains(NO_LOCAL_MEMORY) && !is_function {
                let usage = report.lines().find(|line| line.contains("stack frame"));
                row.spills += &format!("\n{name} on {arch}: {}", usage.unwrap_or(&report).trim());
            }
        }
        Ok(row)
    }

    fn report(&self, ptx: &str, arch: &str) -> Result<String> {
        let mut hasher = DefaultHasher::new();
        (&self.version, arch, ptx).hash(&mut hasher);
        let stored = self.reports.join(format!("{:016x}", hasher.finish()));
        if let Ok(report) = fs::read_to_string(&stored) {
            return Ok(report);
        }
        let folder = tempfile::tempdir_in(&self.reports)?;
        fs::write(folder.path().join("module.ptx"), ptx)?;
        let output = Command::new("ptxas")
            .args(["-v", "-arch", arch, "-o", "module.cubin", "module.ptx"])
            .current_dir(&folder)
            .output()?;
        let report = String::from_utf8_lossy(&output.stderr).into_owned();
        ensure!(output.status.success(), "ptxas failed:\n{report}");
        // A run that is stopped leaves no partial report.
        let written = folder.path().join("report");
        fs::write(&written, &report)?;
        fs::rename(written, stored)?;
        Ok(report)
    }
}
