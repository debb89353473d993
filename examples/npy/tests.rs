//! The command line, on files that are written byte by byte. `check_numpy.py` compares with NumPy.

use std::fs;
use std::io::Write;

use clap::Parser;
use tempfile::TempDir;
use zip::CompressionMethod::{Deflated, Stored};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::common::array::Array;
use super::{Cli, run};

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        // [[1, 2, 3], [4, 5, 6]], column by column and big-endian.
        let table = [1, 4, 2, 5, 3, 6].map(i32::to_be_bytes).concat();
        folder.write("table.npy", ">i4", "True", "(2, 3)", &table);
        folder.write("line.npy", "<i4", "False", "(2,)", &[7, 8].map(i32::to_le_bytes).concat());
        folder.write("index.npy", "|u1", "False", "(1, 3)", &[1, 0, 1]);
        folder.write("twice.npy", "|i1", "False", "(2,)", &[1, 1]);
        folder.write("turn.npy", "|i1", "False", "(2, 1)", &[1, 0]);
        folder.write("scalar.npy", "<u2", "False", "()", &[44, 1]);
        folder.write("all.npy", "|u1", "False", "(2,)", &[0, 3]);
        // In four bits, with `f16`s for the scales 1 and 2 and the biases 0 and -1: [[1, 2], [5, 7]].
        folder.write(
            "packed.npy",
            "|u1",
            "False",
            "(2, 5)",
            &[0x21, 0, 0x3c, 0, 0, 0x43, 0, 0x40, 0, 0xbc],
        );
        // 0 to 11, in Fortran order.
        folder.write(
            "cube.npy",
            "|u1",
            "True",
            "(2, 3, 2)",
            &[0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11],
        );
        folder
    }

    fn write(&self, name: &str, dtype: &str, fortran: &str, shape: &str, data: &[u8]) {
        let header =
            format!("{{'descr': '{dtype}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
        let len = (header.len() as u16).to_le_bytes();
        let file = [b"\x93NUMPY\x01\x00", &len[..], header.as_bytes(), data].concat();
        fs::write(self.0.path().join(name), file).unwrap();
    }

    fn run(&self, command: &str) -> anyhow::Result<Array> {
        let line = format!("npy {command} -o out.npy");
        let resolve = |word: &str| match word.contains(".np") {
            true => self.0.path().join(word),
            false => word.into(),
        };
        run(Cli::try_parse_from(line.split(' ').map(resolve))?)?;
        Array::load(&resolve("out.npy"))
    }
}

#[test]
fn each_command_gives_what_numpy_would() {
    let folder = Folder::new();
    for (command, shape, expected) in [
        ("gather table.npy index.npy", Some((3, 3)), &[4, 5, 6, 1, 2, 3, 4, 5, 6][..]),
        ("fetch table.npy index.npy", Some((3, 3)), &[4, 5, 6, 1, 2, 3, 4, 5, 6]),
        ("gather line.npy index.npy", None, &[8, 7, 8]),
        ("scan table.npy", Some((2, 3)), &[1, 3, 6, 4, 9, 15]),
        ("scan --axis 0 --exclusive --reverse table.npy", Some((2, 3)), &[4, 5, 6, 0, 0, 0]),
        ("scan line.npy", None, &[7, 15]),
        ("concat line.npy line.npy", None, &[7, 8, 7, 8]),
        (
            "concat --axis 1 table.npy table.npy",
            Some((2, 6)),
            &[1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6],
        ),
        ("scatter --add line.npy twice.npy line.npy", None, &[7, 23]),
        ("scatter table.npy turn.npy table.npy", Some((2, 3)), &[4, 5, 6, 1, 2, 3]),
        ("scatter --add table.npy twice.npy table.npy", Some((2, 3)), &[1, 2, 3, 9, 12, 15]),
        ("gather --axis 1 table.npy twice.npy", Some((2, 2)), &[2, 2, 5, 5]),
        ("sort --descending table.npy", Some((2, 3)), &[3, 2, 1, 6, 5, 4]),
        ("topk -k 1 line.npy", None, &[8]),
        ("topk -k 2 --smallest table.npy", Some((2, 2)), &[1, 2, 4, 5]),
        ("take table.npy turn.npy", Some((2, 1)), &[2, 4]),
        ("take table.npy index.npy", Some((2, 3)), &[2, 1, 2, 5, 4, 5]),
        ("take line.npy twice.npy", None, &[8, 8]),
        ("unique line.npy", None, &[7, 8]),
        ("pack line.npy table.npy", None, &[7, 8, 1, 2, 3, 4, 5, 6]),
        ("pack --align 16 line.npy table.npy", None, &[7, 8, 0, 0, 1, 2, 3, 4, 5, 6]),
    ] {
        for device in ["", "--device emulated "] {
            let output = folder.run(&format!("{device}{command}")).unwrap();
            assert_eq!(output.values::<i32>(), expected, "{command}");
            assert_eq!(
                output.dims,
                shape.map_or(vec![expected.len()], |(rows, cols)| vec![rows, cols]),
                "{command}"
            );
            assert_eq!(output.element.to_string(), "int32");
        }
    }
}

#[test]
fn any_axis_of_any_type_gives_numpys_shape_and_type() {
    let folder = Folder::new();
    for (command, dtype, dims, expected) in [
        ("reduce --op sum --axis 1 cube.npy", "uint64", &[2, 2][..], &[6., 9., 24., 27.][..]),
        ("reduce --op max --axis -3 cube.npy", "uint8", &[3, 2], &[6., 7., 8., 9., 10., 11.]),
        ("reduce --op var line.npy", "float64", &[], &[0.25]),
        ("reduce --op logsumexp scalar.npy", "float64", &[], &[300.]),
        ("scan --op prod table.npy", "int64", &[2, 3], &[1., 2., 6., 4., 20., 120.]),
        ("scan --op min --exclusive index.npy", "uint8", &[1, 3], &[255., 1., 0.]),
        ("recur scalar.npy line.npy", "float64", &[2], &[7., 2108.]),
        ("softmax twice.npy", "float64", &[2], &[0.5, 0.5]),
        ("cast --to float16 scalar.npy", "float16", &[], &[300.]),
        ("cast --to int8 --saturate scalar.npy", "int8", &[], &[127.]),
        ("topk -k 1 --axis 1 cube.npy", "uint8", &[2, 1, 2], &[4., 5., 10., 11.]),
        (
            "gather --axis -2 cube.npy turn.npy",
            "uint8",
            &[2, 2, 2],
            &[2., 3., 0., 1., 8., 9., 6., 7.],
        ),
        ("unique scalar.npy", "uint16", &[1], &[300.]),
    ] {
        let output = folder.run(command).unwrap();
        assert_eq!((&output.element.to_string()[..], &output.dims[..]), (dtype, dims), "{command}");
        let doubles = folder.run("cast --to float64 out.npy").unwrap();
        assert_eq!(doubles.values::<f64>(), expected, "{command}");
    }
}

#[test]
fn bags_cut_the_first_axis_unless_another_is_named() {
    let folder = Folder::new();
    folder.write("two.npy", "|u1", "False", "(3,)", &[0, 0, 2]);
    folder.write("three.npy", "|u1", "False", "(4,)", &[0, 2, 2, 3]);
    for (command, dtype, dims, expected) in [
        (
            "reduce --op min --bags two.npy table.npy",
            "int32",
            &[2, 3][..],
            &[0., 0., 0., 1., 2., 3.][..],
        ),
        (
            "reduce --op mean --axis 1 --bags three.npy table.npy",
            "float64",
            &[2, 3],
            &[1.5, 0., 3., 4.5, 0., 6.],
        ),
        (
            "scan --axis 1 --reverse --bags three.npy table.npy",
            "int32",
            &[2, 3],
            &[3., 2., 3., 9., 5., 6.],
        ),
        ("softmax --bags two.npy twice.npy", "float64", &[2], &[0.5, 0.5]),
        ("pool line.npy index.npy three.npy", "int64", &[3], &[15., 0., 8.]),
        ("pool --op mean line.npy index.npy three.npy", "float64", &[3], &[7.5, 0., 8.]),
        (
            "pool --packed 4 packed.npy index.npy three.npy",
            "float32",
            &[3, 2],
            &[6., 9., 0., 0., 5., 7.],
        ),
        ("pool --op max turn.npy index.npy three.npy", "int8", &[3, 1], &[1., 0., 0.]),
    ] {
        let output = folder.run(command).unwrap();
        assert_eq!((&output.element.to_string()[..], &output.dims[..]), (dtype, dims), "{command}");
        let doubles = folder.run("cast --to float64 out.npy").unwrap();
        assert_eq!(doubles.values::<f64>(), expected, "{command}");
    }
}

#[test]
fn an_archive_must_hold_one_intact_array() -> anyhow::Result<()> {
    let folder = Folder::new();
    let (line, path) =
        (fs::read(folder.0.path().join("line.npy"))?, folder.0.path().join("line.npz"));
    let write = |count, method| -> anyhow::Result<()> {
        let mut archive = ZipWriter::new(fs::File::create(&path)?);
        for number in 0..count {
            archive.start_file(
                format!("{number}.npy"),
                SimpleFileOptions::default().compression_method(method),
            )?;
            archive.write_all(&line)?;
        }
        Ok(archive.finish().map(drop)?)
    };
    let refusal = || format!("{:#}", folder.run("scan line.npz").err().expect("a refusal"));
    for count in [0, 2] {
        write(count, Stored)?;
        assert!(refusal().contains(&format!("holds {count} arrays")), "{}", refusal());
    }
    for method in [Deflated, Stored] {
        write(1, method)?;
        assert_eq!(folder.run("scan line.npz")?.values::<i32>(), [7, 15]);
    }
    let mut bytes = fs::read(&path)?;
    let start = bytes.windows(line.len()).position(|it| it == line).expect("it is stored as it is");
    bytes[start + line.len() - 1] ^= 1;
    fs::write(&path, bytes)?;
    assert!(refusal().contains("checksum"), "{}", refusal());
    Ok(())
}

#[test]
fn positions_and_counts_are_int64() {
    let folder = Folder::new();
    folder.write("ids.npy", "<i4", "False", "(4,)", &[3, 0, 3, 1].map(i32::to_le_bytes).concat());
    folder.write("mask.npy", "|b1", "False", "(3,)", &[0, 1, 1]);
    folder.write("halves.npy", "|u1", "False", "(4,)", &[0, 2, 2, 4]);
    for (command, expected) in [
        ("sort --positions ids.npy", &[1, 3, 0, 2][..]),
        ("sort --positions --bags halves.npy ids.npy", &[1, 0, 3, 2]),
        ("topk -k 3 --positions ids.npy", &[0, 2, 3]),
        ("unique --inverse ids.npy", &[2, 0, 2, 1]),
        ("unique --counts ids.npy", &[1, 1, 2]),
        ("nonzero ids.npy", &[0, 2, 3]),
        ("nonzero mask.npy", &[1, 2]),
        ("bincount --bins 5 ids.npy", &[1, 1, 0, 2, 0]),
    ] {
        let output = folder.run(command).unwrap();
        assert_eq!(output.values::<i64>(), expected, "{command}");
        assert!(output.dims.len() == 1 && output.element.to_string() == "int64", "{command}");
    }
}

#[test]
fn a_draw_gives_a_column_for_each_row() {
    let folder = Folder::new();
    let logits = [0.0, 9.0, 8.0, f32::NAN, 0.0, 0.0].map(f32::to_le_bytes).concat();
    folder.write("logits.npy", "<f4", "False", "(2, 3)", &logits);
    folder.write("row.npy", "<f4", "False", "(3,)", &logits[..12]);
    let far = [0.0, 9.0, 8.0].map(|logit: f64| (logit + 1e12).to_le_bytes()).concat();
    folder.write("far.npy", "<f8", "False", "(3,)", &far);
    // The first number of seed 0 is 0.88.
    for (command, expected) in [
        ("draw --seed 0 logits.npy", &[2, -1][..]),
        ("draw --seed 0 row.npy", &[2]),
        ("draw --top-p 0.7 --seed 0 far.npy", &[1]),
        ("draw --temperature 0.1 --seed 0 row.npy", &[1]),
        ("draw --top-k 1 --seed 0 row.npy", &[1]),
        ("draw --top-k -1 --seed 0 row.npy", &[2]),
        ("draw --top-p 0.7 --seed 0 row.npy", &[1]),
        ("draw --min-p 0.4 --seed 0 row.npy", &[1]),
    ] {
        let output = folder.run(command).unwrap();
        assert_eq!(output.values::<i64>(), expected, "{command}");
        assert!(output.dims.len() == 1 && output.element.to_string() == "int64", "{command}");
    }
    for (command, cause) in [
        ("draw --seed 0 scalar.npy", "is 0-D"),
        ("draw --temperature -1 --seed 0 row.npy", "temperature is -1"),
    ] {
        let message = folder.run(command).err().expect(cause).to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_draw_takes_penalties_and_masks_and_tokens_are_scored() {
    let folder = Folder::new();
    folder.write(
        "logits.npy",
        "<f8",
        "False",
        "(2, 3)",
        &[4.0, 3.0, 0.0, 1.0, 1.0, 1.0].map(f64::to_le_bytes).concat(),
    );
    folder.write("seen.npy", "|i1", "True", "(2, 2)", &[0, 0, 255, 1]);
    folder.write("mask.npy", "<u4", "False", "(1,)", &(!3u32).to_le_bytes());
    folder.write("tokens.npy", "|i1", "False", "(2,)", &[1, 255]);
    folder.write("far.npy", "|u1", "False", "(2, 1)", &[0, 3]);
    for (options, expected) in [
        ("--history seen.npy --presence 1.5", [1, 2]),
        ("--history seen.npy --frequency 0.5", [0, 2]),
        ("--prompt seen.npy --repetition 2 --presence -9", [1, 2]),
        ("--mask mask.npy", [2, 2]),
    ] {
        let output = folder.run(&format!("draw --temperature 0 --seed 0 {options} logits.npy"));
        assert_eq!(output.unwrap().values::<i64>(), expected, "{options}");
    }
    let values = folder.run("logprob logits.npy tokens.npy").unwrap().values::<f32>();
    assert!((values[0] + 1.32656).abs() < 1e-4 && values[1] == 0.0, "{values:?}");
    assert_eq!(folder.run("logprob --rank logits.npy tokens.npy").unwrap().values::<i64>(), [2, 0]);
    for (command, cause) in [
        ("draw --seed 0 --history far.npy logits.npy", "has 3, but must hold -1 or tokens under 3"),
        ("draw --seed 0 --mask logits.npy logits.npy", "must hold integers"),
        ("logprob logits.npy far.npy", "index 3"),
        ("logprob logits.npy seen.npy", "4 tokens, but there are 2 rows"),
    ] {
        let message = folder.run(command).err().expect(cause).to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn booleans_are_moved_like_any_element() {
    let folder = Folder::new();
    folder.write("mask.npy", "|b1", "False", "(2, 2)", &[1, 0, 0, 0]);
    for (command, expected) in [
        ("gather mask.npy index.npy", &[0, 0, 1, 0, 0, 0][..]),
        ("gather --axis 1 mask.npy turn.npy", &[0, 1, 0, 0]),
        ("fetch mask.npy turn.npy", &[0, 0, 1, 0]),
        ("scatter mask.npy turn.npy mask.npy", &[0, 0, 1, 0]),
        ("concat --axis 1 mask.npy mask.npy", &[1, 0, 1, 0, 0, 0, 0, 0]),
        ("pack mask.npy", &[1, 0, 0, 0]),
    ] {
        let output = folder.run(command).unwrap();
        assert_eq!(output.values::<u8>(), expected, "{command}");
        assert_eq!(output.element.to_string(), "bool");
    }
}

#[test]
fn the_output_has_ordinary_permissions_or_keeps_its_own() {
    let folder = Folder::new();
    let [input, output] = ["line.npy", "out.npy"].map(|name| folder.0.path().join(name));
    let mut permissions = input.metadata().unwrap().permissions();
    for _ in 0..2 {
        folder.run("scan line.npy").unwrap();
        assert_eq!(output.metadata().unwrap().permissions(), permissions);
        // Windows does not replace a read-only file.
        permissions.set_readonly(cfg!(unix));
        fs::set_permissions(&output, permissions.clone()).unwrap();
    }
}

#[test]
fn a_file_that_claims_too_much_is_named() {
    let folder = Folder::new();
    let path = folder.0.path().join("bad.npy");
    let assert_refused = |cause: &str| {
        for command in ["scan bad.npy", "gather table.npy bad.npy", "pack line.npy bad.npy"] {
            let message = format!("{:#}", folder.run(command).err().expect(cause));
            assert!(message.contains("bad.npy") && message.contains(cause), "{message}");
        }
    };
    let whole = fs::read(folder.0.path().join("table.npy")).unwrap();
    for len in 0..whole.len() {
        fs::write(&path, &whole[..len]).unwrap();
        assert_refused(if len < 8 { "does not begin with" } else { "it is truncated" });
    }
    fs::write(&path, b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}").unwrap();
    assert_refused("claims 4294967295 bytes");
    for (shape, cause) in [
        (format!("({}, 0)", 1u64 << 62), "an axis has length"),
        (format!("(0, {})", u64::MAX), "an axis has length"),
        (format!("({0}, {0})", 1u64 << 32), "it is truncated"),
        (format!("({0}, 0, {0})", 1u64 << 32), "may span at most"),
        (format!("({},)", 1u128 << 64), "not a valid .npy file"),
        (format!("({}1,)", "-".repeat(9001)), "not a valid .npy file"),
        ("(".repeat(4000) + &")".repeat(4000), "more than an array of numbers"),
    ] {
        folder.write("bad.npy", "<i4", "False", &shape, &[0; 4]);
        assert_refused(cause);
    }
}

#[test]
fn a_long_empty_array_takes_no_time() {
    let (folder, len) = (Folder::new(), 1 << 47);
    folder.write("tall.npy", "<i4", "False", &format!("({len}, 0)"), &[]);
    folder.write("wide.npy", "<i4", "True", &format!("(0, {len})"), &[]);
    for (command, shape) in [
        ("scan --axis 0 tall.npy", &[len, 0][..]),
        ("scan wide.npy", &[0, len]),
        ("fetch tall.npy index.npy", &[3, 0]),
        ("gather wide.npy tall.npy", &[0, len]),
        ("concat tall.npy tall.npy", &[2 * len, 0]),
        ("pack tall.npy wide.npy", &[0]),
        ("softmax tall.npy", &[len, 0]),
        ("sort --axis 0 wide.npy", &[0, len]),
    ] {
        for device in ["", "--device emulated "] {
            assert_eq!(folder.run(&format!("{device}{command}")).unwrap().dims, shape, "{command}");
        }
    }
}

#[test]
fn bad_input_names_its_cause_and_keeps_the_output() {
    let folder = Folder::new();
    folder.write("negative.npy", "|i1", "False", "(2,)", &[0, 0xff]);
    folder.write("one.npy", "|i1", "False", "(2,)", &[0, 1]);
    folder.write("short.npy", "<f4", "False", "(1000000, 1000000)", &[0; 8]);
    folder.write("float.npy", "<f4", "False", "(1,)", &[0; 4]);
    folder.write("complex.npy", "<c8", "False", "(1,)", &[0; 8]);
    folder.write("mask.npy", "|b1", "False", "(2,)", &[1, 0]);
    fs::write(folder.0.path().join("arrays.npz"), b"PK\x03\x04\x2d\0\0\0\0\0").unwrap();
    fs::write(folder.0.path().join("text.npy"), "1,2,3\n4,5,6\n").unwrap();
    let output = folder.0.path().join("out.npy");
    fs::write(&output, "kept").unwrap();

    for (command, cause) in [
        ("gather table.npy negative.npy", "index -1 at position 1"),
        ("fetch table.npy line.npy", "index 7 at position 0 is out of range for 2 rows"),
        ("gather table.npy float.npy", "float.npy holds float32"),
        ("gather table.npy table.npy", "index 2 at position 1"),
        ("scan short.npy", "short.npy: it is truncated"),
        ("scan --axis -4 cube.npy", "is 3-D, so --axis must be from -3 to 2"),
        ("scan complex.npy", "<c8"),
        ("scan text.npy", "text.npy: not a valid .npy file"),
        ("scan arrays.npz", "not a valid .npz file"),
        ("cast --to int8 scalar.npy", "int8 cannot hold 300, at position 0"),
        ("bincount --bins 8 line.npy", "8 at position 1"),
        ("bincount --bins 8 table.npy", "must be 1-D"),
        ("sort --bags line.npy table.npy", "must be 1-D to sort its bags"),
        ("sort --bags line.npy line.npy", "the first offset is 7"),
        ("sort --bags negative.npy line.npy", "offset -1 at position 1"),
        ("sort --bags float.npy line.npy", "float.npy holds float32"),
        ("sort --bags one.npy line.npy", "the last offset must be 2"),
        ("softmax --bags one.npy table.npy", "the last offset must be 2"),
        ("pool table.npy index.npy one.npy", "the last offset must be 3"),
        ("pool --packed 8 packed.npy index.npy all.npy", "8 bytes of scale and bias"),
        ("pool --packed 8 table.npy index.npy all.npy", "a packed table holds uint8"),
        ("pool table.npy table.npy one.npy", "must be 1-D, one row or one column"),
        ("topk -k 3 line.npy", "top_k"),
        ("take table.npy line.npy", "equally many dimensions"),
        ("take line.npy line.npy", "7"),
        ("gather table.npy mask.npy", "use numpy.flatnonzero"),
        ("scan missing.npy", "missing.npy"),
        ("recur table.npy line.npy", "broadcast to one"),
        ("scan --axis 1 line.npy", "is 1-D"),
        ("concat line.npy float.npy", "one type"),
        ("concat line.npy table.npy", "only in the length of axis 0"),
        ("scatter line.npy negative.npy line.npy", "index -1 at position 1"),
        ("scatter table.npy index.npy table.npy", "must have [3, 3]"),
        ("scatter table.npy twice.npy line.npy", "must have [2, 3]"),
        ("cast --to int7 line.npy", "one of bool, int8"),
        ("pack --align 24 line.npy", "power of two"),
    ] {
        let message = format!("{:#}", folder.run(command).err().expect(command));
        assert!(message.contains(cause), "{command}: {message}");
        assert_eq!(fs::read_to_string(&output).unwrap(), "kept");
    }
}
