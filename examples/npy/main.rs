//! Runs one cumat operation on .npy files, so that anyone can check it against NumPy.

mod arithmetic;
mod axes;
mod bags;
#[path = "../common/mod.rs"]
mod common;
mod draw;
mod moves;
mod order;
mod pool;
#[cfg(test)]
mod tests;
mod types;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};

use common::{DeviceKind, open_device};

/// Runs one cumat operation on arrays saved by NumPy: .npy files, or .npz files that hold one array.
#[derive(Parser)]
#[command(name = "npy")]
struct Cli {
    /// The default is the GPU if the machine has one, and otherwise the CPU.
    #[arg(long, global = true)]
    device: Option<DeviceKind>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Move(moves::Command),
    #[command(flatten)]
    Arithmetic(arithmetic::Command),
    #[command(flatten)]
    Order(order::Command),
    /// Pool the rows of TABLE that each bag of INDEX names: torch.nn.functional.embedding_bag. An empty bag gives 0.
    Pool(pool::Arguments),
    /// Draw a column from each row of logits, by their softmax. A row that has none to draw gives -1.
    Draw(draw::Arguments),
    /// The logarithm of the softmax of each row of LOGITS, at its token of TOKENS.
    Logprob(draw::ScoreArguments),
}

#[derive(Args)]
struct Output {
    /// The file to write.
    #[arg(short = 'o', long = "output", value_name = "OUT.npy")]
    path: PathBuf,
}

#[derive(Args)]
struct Files {
    #[arg(value_name = "IN")]
    input: PathBuf,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
struct Along {
    /// The axis to work along. A negative one counts from the last.
    #[arg(long, value_name = "N", default_value_t = -1, allow_negative_numbers = true)]
    axis: isize,
}

fn main() -> ExitCode {
    let succeeded = match Cli::try_parse() {
        Ok(cli) => run(cli).inspect_err(|error| eprintln!("error: {error:#}")).is_ok(),
        Err(usage) => usage.print().is_ok() && !usage.use_stderr(),
    };
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(cli: Cli) -> Result<()> {
    let device = &open_device(cli.device)?;
    match &cli.command {
        Command::Move(command) => moves::run(device, command),
        Command::Arithmetic(command) => arithmetic::run(device, command),
        Command::Order(command) => order::run(device, command),
        Command::Pool(arguments) => pool::run(device, arguments),
        Command::Draw(arguments) => draw::run(device, arguments),
        Command::Logprob(arguments) => draw::score(device, arguments),
    }
}
