//! Looks for cliffs: each operation over widths, element sizes and layouts, as a share of a copy.

mod workloads;

use anyhow::Result;
use clap::Parser;
use cumat::{Device, Order, Scan, Summable, f16};

use workloads::{Arena, Clock, Element, Placement, Timing};

const WIDTHS: [usize; 24] = [
    1, 2, 3, 4, 7, 16, 17, 31, 33, 64, 65, 127, 129, 255, 429, 1024, 1025, 2049, 4097, 8192, 8193,
    20_001, 50_257, 70_000,
];

/// The size of each result.
const BYTES: usize = 256 << 20;

const DENSE: Placement = Placement::DENSE;
const OFFSET: Placement = Placement { offset: 1, ..DENSE };
const STRIDED: Placement = Placement { gap: 3, ..DENSE };
const COLUMNS: Placement = Placement { order: Order::ColMajor, ..DENSE };

/// Prints a row for each operation and layout, with a column for each width. Figures are percent of
/// a plain copy of as many bytes.
#[derive(Parser)]
struct Cli {
    /// Run only the rows whose name has one of these words in it.
    filters: Vec<String>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

struct Sweep<'a, T> {
    cli: &'a Cli,
    arena: Arena<T>,
    copy_bytes_per_second: f64,
}

impl<'a, T: Element> Sweep<'a, T> {
    fn new(cli: &'a Cli, device: &Device) -> Result<Self> {
        // A gap of 3 makes a single column four times as long.
        let mut arena = Arena::new(device, 4 * BYTES, 4 * BYTES)?;
        let mut clock = Self::clock(device);
        workloads::copy(&mut arena, &mut clock, (1, BYTES / size_of::<T>()), [DENSE; 2])?;
        Ok(Self { cli, arena, copy_bytes_per_second: clock.bytes as f64 / clock.seconds })
    }

    fn clock(device: &Device) -> Clock {
        Clock::new(device, Timing { wall: false, calls: 2, samples: 3 }, false)
    }

    fn row(
        &mut self,
        name: &str,
        work: impl Fn(&mut Arena<T>, &mut Clock, (usize, usize)) -> Result<()>,
    ) -> Result<()> {
        let name = format!("{}B {name}", size_of::<T>());
        if !self.cli.filters.is_empty() && !self.cli.filters.iter().any(|word| name.contains(word))
        {
            return Ok(());
        }
        print!("{name:<26}");
        for width in WIDTHS {
            let mut clock = Self::clock(&self.arena.device);
            work(&mut self.arena, &mut clock, (BYTES / size_of::<T>() / width, width))?;
            let share = clock.bytes as f64 / clock.seconds / self.copy_bytes_per_second;
            print!("{:>1$.0}", 100.0 * share, column(width));
        }
        println!();
        Ok(())
    }

    fn copies(&mut self) -> Result<()> {
        for (name, places) in [
            ("gather", [DENSE; 2]),
            ("gather offset", [OFFSET, DENSE]),
            ("gather strided", [STRIDED; 2]),
            ("gather from columns", [COLUMNS, DENSE]),
            ("gather to columns", [DENSE, COLUMNS]),
        ] {
            self.row(name, |arena, clock, (rows, cols)| {
                workloads::gather(arena, clock, (rows, cols), rows.min(1 << 22), places)
            })?;
        }
        for (name, places) in [
            ("copy strided", [STRIDED, DENSE]),
            ("copy from columns", [COLUMNS, DENSE]),
            ("copy to columns", [DENSE, COLUMNS]),
        ] {
            self.row(name, |arena, clock, shape| workloads::copy(arena, clock, shape, places))?;
        }
        self.row("concat columns", |arena, clock, (rows, cols)| {
            workloads::concat_cols(arena, clock, rows / 4, &[cols; 4])
        })?;
        self.row("pack", |arena, clock, (rows, cols)| {
            workloads::pack(arena, clock, &[(rows / 101, cols); 101])
        })
    }

    fn scans(&mut self) -> Result<()>
    where
        T: Summable + Into<f64>,
    {
        let (along, down) = (Scan::along_rows(), Scan::down_cols());
        for (name, scan, places) in [
            ("scan", along, [DENSE; 2]),
            ("scan exclusive reverse", along.exclusive().reverse(), [DENSE; 2]),
            ("scan offset", along, [OFFSET, DENSE]),
            ("scan strided", along, [STRIDED; 2]),
            ("scan columns", along, [COLUMNS; 2]),
            ("scan to columns", along, [DENSE, COLUMNS]),
            ("scan down", down, [DENSE; 2]),
            ("scan down reverse", down.exclusive().reverse(), [DENSE; 2]),
        ] {
            self.row(name, |arena, clock, shape| {
                workloads::scan(arena, clock, shape, scan, places)
            })?;
        }
        Ok(())
    }
}

fn column(width: usize) -> usize {
    (width.ilog10() as usize + 2).max(4)
}

fn main() -> Result<()> {
    fn numbers<T: Element + Summable + Into<f64>>(cli: &Cli, device: &Device) -> Result<()> {
        let mut sweep = Sweep::<T>::new(cli, device)?;
        sweep.copies()?;
        sweep.scans()
    }
    let (cli, device) = (&Cli::parse(), &Device::cuda_or_cpu()?);
    print!("device: {device}\n{:<26}", "width");
    WIDTHS.into_iter().for_each(|width| print!("{width:>0$}", column(width)));
    println!();
    Sweep::<u8>::new(cli, device)?.copies()?;
    numbers::<f16>(cli, device)?;
    numbers::<f32>(cli, device)?;
    numbers::<f64>(cli, device)
}
