//! One- and two-dimensional arrays of numbers or booleans, as `numpy.save` writes them.

// No example uses all of it.
#![allow(dead_code)]

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cumat::{Device, HostMatrix, Matrix, PageableTable, Pod, Shape};
use memmap2::Mmap;
use npyz::{DType, Endianness, NpyHeader, TypeChar, WriteOptions, WriterBuilder};

/// NumPy's own limit.
const MAX_HEADER_BYTES: usize = 10_000;

/// The header of an array of numbers has two brackets. A few more get a message about the type.
const MAX_HEADER_BRACKETS: usize = 12;

/// More than any file holds, so only an empty array can be longer.
const MAX_AXIS_LEN: u64 = 1 << 48;

/// How an archive begins, with and without files in it.
const ZIP_SIGNATURES: [&[u8]; 2] = [b"PK\x03\x04", b"PK\x05\x06"];

/// An element type.
#[derive(Clone, Copy, PartialEq)]
pub struct Element {
    pub kind: TypeChar,
    pub bytes: usize,
}

/// NumPy's name for it.
impl std::fmt::Display for Element {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = match self.kind {
            TypeChar::Bool => return f.write_str("bool"),
            TypeChar::Int => "int",
            TypeChar::Uint => "uint",
            _ => "float",
        };
        write!(f, "{kind}{}", 8 * self.bytes)
    }
}

/// The contents of a file.
pub struct Array {
    pub path: PathBuf,
    pub element: Element,
    /// A one-dimensional array is a column.
    pub shape: Shape,
    pub is_1d: bool,
    is_fortran: bool,
    /// In this machine's byte order.
    bytes: Vec<u8>,
}

impl Array {
    pub fn load(path: &Path) -> Result<Self> {
        Self::read(path).with_context(|| format!("cannot read {}", path.display()))
    }

    fn read(path: &Path) -> Result<Self> {
        let mut reader = BufReader::new(File::open(path)?);
        let header = read_header(&mut reader).context("not a valid .npy file")?;
        let number = match header.dtype() {
            DType::Plain(number)
                if matches!(
                    number.type_char(),
                    TypeChar::Bool | TypeChar::Int | TypeChar::Uint | TypeChar::Float
                ) =>
            {
                number
            }
            other => {
                bail!("it holds {}, but must hold integers, floats or booleans", other.descr())
            }
        };
        let element = Element { kind: number.type_char(), bytes: number.size_field() as usize };
        let (rows, cols) = matrix_shape(&header)?;

        // Memory grows with what the file holds, never with what its header claims.
        let claimed = rows.saturating_mul(cols).saturating_mul(element.bytes as u64);
        let mut bytes = Vec::new();
        reader.take(claimed).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 == claimed,
            "it is truncated: {:?} of {element} needs {claimed} bytes, but it has {}",
            header.shape(),
            bytes.len()
        );
        if number.endianness() != Endianness::of_machine() {
            bytes.chunks_exact_mut(element.bytes).for_each(<[u8]>::reverse);
        }
        Ok(Self {
            path: path.to_owned(),
            element,
            shape: (rows as usize, cols as usize),
            is_1d: header.shape().len() == 1,
            is_fortran: header.order() == npyz::Order::Fortran,
            bytes,
        })
    }

    /// The elements in storage order. `T` has their size.
    pub fn values<T: Pod>(&self) -> Vec<T> {
        bytemuck::pod_collect_to_vec(&self.bytes)
    }

    /// A matrix in the file's storage order.
    pub fn to_matrix<T: Pod>(&self, device: &Device) -> Result<Matrix<T>> {
        let matrix = Matrix::from_slice(device, self.stored_shape(), &self.values())?;
        Ok(if self.is_fortran { matrix.into_transposed() } else { matrix })
    }

    /// A page-locked matrix in the file's storage order, of `values` that stand for its elements.
    pub fn to_host_matrix<T: Pod>(
        &self,
        device: &Device,
        values: Vec<T>,
    ) -> cumat::Result<HostMatrix<T>> {
        let matrix = HostMatrix::from_vec(device, self.stored_shape(), values)?;
        Ok(if self.is_fortran { matrix.into_transposed() } else { matrix })
    }

    fn stored_shape(&self) -> Shape {
        if self.is_fortran { (self.shape.1, self.shape.0) } else { self.shape }
    }
}

/// Maps a file of float32 in C order and this machine's byte order. For any other file it gives
/// `None`, and [`Array::load`] reads it or says what is wrong with it.
pub fn map_f32(path: &Path) -> Option<PageableTable<f32>> {
    // A pipe can be opened only once.
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    // SAFETY: as for any program that maps its input, nobody may change the file meanwhile.
    let map = unsafe { Mmap::map(&file) }.ok()?;
    let mut data = &map[..];
    let header = read_header(&mut data).ok()?;
    let offset = map.len() - data.len();
    let float32 = DType::Plain(format!("{}f4", Endianness::of_machine()).parse().ok()?);
    if header.dtype() != float32 || header.order() != npyz::Order::C {
        return None;
    }
    let (rows, cols) = matrix_shape(&header).ok()?;
    PageableTable::from_bytes((rows as usize, cols as usize), map, offset).ok()
}

/// Bounds the header first: the parser allocates its claimed length, and recurses at each bracket.
fn read_header(reader: &mut impl Read) -> Result<NpyHeader> {
    let mut bytes = Vec::new();
    reader.take(8).read_to_end(&mut bytes)?;
    ensure!(
        !ZIP_SIGNATURES.iter().any(|signature| bytes.starts_with(signature)),
        "it is a zip archive, such as an .npz from numpy.savez; unzip it and pass one of its .npy \
         files, or save one array with numpy.save"
    );
    let [0x93, b'N', b'U', b'M', b'P', b'Y', version, _] = bytes[..] else {
        bail!("it does not begin with \\x93NUMPY and a version")
    };
    let (mut field, width) = ([0; 4], if version == 1 { 2 } else { 4 });
    reader.read_exact(&mut field[..width]).context("it is truncated before its header")?;
    bytes.extend(&field[..width]);

    let (start, claimed) = (bytes.len(), u32::from_le_bytes(field) as usize);
    ensure!(
        claimed <= MAX_HEADER_BYTES,
        "its header claims {claimed} bytes, but may have at most {MAX_HEADER_BYTES}"
    );
    let found = reader.take(claimed as u64).read_to_end(&mut bytes)?;
    ensure!(
        found == claimed,
        "it is truncated: its header claims {claimed} bytes, but has {found}"
    );
    let brackets = bytes[start..].iter().filter(|byte| b"([{".contains(byte)).count();
    ensure!(brackets <= MAX_HEADER_BRACKETS, "its header describes more than an array of numbers");
    Ok(NpyHeader::from_reader(&bytes[..])?)
}

fn matrix_shape(header: &NpyHeader) -> Result<(u64, u64)> {
    if let Some(len) = header.shape().iter().find(|&&len| len > MAX_AXIS_LEN) {
        bail!("an axis has length {len}, but may have at most {MAX_AXIS_LEN}");
    }
    match *header.shape() {
        [rows] => Ok((rows, 1)),
        [rows, cols] => Ok((rows, cols)),
        ref shape => bail!("it has {} dimensions, but must have 1 or 2", shape.len()),
    }
}

/// Writes `matrix` in C order. `path` is replaced only once the whole file has been written.
pub fn save<T: Pod>(path: &Path, element: Element, is_1d: bool, matrix: &Matrix<T>) -> Result<()> {
    let values = matrix.to_vec()?;
    let shape = if is_1d { vec![values.len()] } else { vec![matrix.nrows(), matrix.ncols()] };
    let shape: Vec<_> = shape.into_iter().map(|len| len as u64).collect();
    let order = if element.bytes == 1 { Endianness::Irrelevant } else { Endianness::of_machine() };
    let dtype = DType::Plain(format!("{order}{}{}", element.kind, element.bytes).parse()?);

    let write = || -> std::io::Result<()> {
        // `create_new` gives a file the usual permissions, where `tempfile_in` would make it private.
        let folder = path.parent().unwrap_or(path);
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        WriteOptions::new_header_only()
            .dtype(dtype)
            .shape(&shape)
            .writer(&mut file)
            .write_header_only()?;
        file.write_all(bytemuck::cast_slice(&values))?;
        file.as_file().sync_all()?;
        Ok(file.into_temp_path().persist(path)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
