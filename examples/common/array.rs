//! Arrays of numbers or booleans, as `numpy.save` and `numpy.savez` write them.

// No example uses all of it.
#![allow(dead_code)]

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cumat::{Device, HostMatrix, Matrix, PageableTable, Pod, Shape};
use memmap2::Mmap;
use npyz::{DType, Endianness, NpyHeader, TypeChar, WriteOptions, WriterBuilder};
use zip::ZipArchive;

/// NumPy's own limit.
const MAX_HEADER_BYTES: usize = 10_000;

/// The header of an array of numbers has two brackets. A few more get a message about the type.
const MAX_HEADER_BRACKETS: usize = 12;

/// More than any file holds, so only an empty array can be longer, on one axis or on all others together.
const MAX_AXIS_LEN: u64 = 1 << 48;

/// How an archive begins.
const ZIP_SIGNATURE: &[u8] = b"PK";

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
    /// NumPy's `shape`.
    pub dims: Vec<usize>,
    pub is_fortran: bool,
    /// In this machine's byte order.
    pub bytes: Vec<u8>,
}

/// Its file and its shape, for messages.
impl std::fmt::Display for Array {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} has the shape {:?}", self.path.display(), self.dims)
    }
}

impl Array {
    /// Reads an .npy file, or an .npz file that holds one array.
    pub fn load(path: &Path) -> Result<Self> {
        let read = || {
            let mut file = BufReader::new(File::open(path)?);
            match file.fill_buf()?.starts_with(ZIP_SIGNATURE) {
                true => Self::unzip(path, file),
                false => Self::read(path, &mut file),
            }
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    fn unzip(path: &Path, file: impl Read + Seek) -> Result<Self> {
        let mut archive = ZipArchive::new(file).context("not a valid .npz file")?;
        let count = archive.len();
        ensure!(
            count == 1,
            "it holds {count} arrays, but must hold one; save that with numpy.save"
        );
        let mut entry = archive.by_index(0)?;
        let array = Self::read(path, &mut entry)?;
        // The checksum is tested at the end of the entry.
        std::io::copy(&mut entry, &mut std::io::sink())?;
        Ok(array)
    }

    fn read(path: &Path, mut reader: &mut dyn Read) -> Result<Self> {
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
        let dims = dims(&header)?;

        // Memory grows with what the file holds, never with what its header claims.
        let claimed = header
            .shape()
            .iter()
            .fold(element.bytes as u64, |bytes, &len| bytes.saturating_mul(len));
        let mut bytes = Vec::new();
        reader.take(claimed).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 == claimed,
            "it is truncated: {:?} of {element} needs {claimed} bytes, but it has {}",
            header.shape(),
            bytes.len()
        );
        let span = dims.iter().fold(1u64, |span, &len| span.saturating_mul(len.max(1) as u64));
        ensure!(
            span <= MAX_AXIS_LEN,
            "its axes that are not empty may span at most {MAX_AXIS_LEN} places"
        );
        if number.endianness() != Endianness::of_machine() {
            bytes.chunks_exact_mut(element.bytes).for_each(<[u8]>::reverse);
        }
        let is_fortran = header.order() == npyz::Order::Fortran;
        Ok(Self { path: path.to_owned(), element, dims, is_fortran, bytes })
    }

    /// The elements of a matrix, row after row, in C order.
    pub fn from_matrix<T: Pod>(
        element: Element,
        dims: Vec<usize>,
        matrix: &Matrix<T>,
    ) -> Result<Self> {
        let bytes = bytemuck::cast_slice(&matrix.to_vec()?).to_vec();
        Ok(Self { path: "the result".into(), element, dims, is_fortran: false, bytes })
    }

    /// An array of this one's type and shape, with the elements of a matrix.
    pub fn with_values<T: Pod>(&self, matrix: &Matrix<T>) -> Result<Self> {
        Self::from_matrix(self.element, self.dims.clone(), matrix)
    }

    /// The elements in storage order. `T` has their size.
    pub fn values<T: Pod>(&self) -> Vec<T> {
        bytemuck::pod_collect_to_vec(&self.bytes)
    }

    /// A matrix in the file's storage order. A one-dimensional array is a column.
    pub fn to_matrix<T: Pod>(&self, device: &Device) -> Result<Matrix<T>> {
        let matrix = Matrix::from_slice(device, self.stored_shape()?, &self.values())?;
        Ok(if self.is_fortran { matrix.into_transposed() } else { matrix })
    }

    /// The same in page-locked memory, of `values` that stand for its elements.
    pub fn to_host_matrix<T: Pod>(&self, device: &Device, values: Vec<T>) -> Result<HostMatrix<T>> {
        let matrix =
            HostMatrix::from_vec(device, self.stored_shape()?, values).map_err(|it| it.error)?;
        Ok(if self.is_fortran { matrix.into_transposed() } else { matrix })
    }

    fn stored_shape(&self) -> Result<Shape> {
        let (rows, cols) =
            matrix_shape(&self.dims).with_context(|| format!("{self}, but must be 1-D or 2-D"))?;
        Ok(if self.is_fortran { (cols, rows) } else { (rows, cols) })
    }

    /// `path` is replaced only once the whole file has been written.
    pub fn save(&self, path: &Path) -> Result<()> {
        let Element { kind, bytes } = self.element;
        let shape = Vec::from_iter(self.dims.iter().map(|&len| len as u64));
        let byte_order = if bytes == 1 { Endianness::Irrelevant } else { Endianness::of_machine() };
        let dtype = DType::Plain(format!("{byte_order}{kind}{bytes}").parse()?);

        let write = || -> std::io::Result<()> {
            // `create_new` gives a file the usual permissions, where `tempfile_in` would make it private.
            let folder = path.parent().unwrap_or(path);
            let mut file =
                tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
            if let Ok(old) = path.metadata() {
                file.as_file().set_permissions(old.permissions())?;
            }
            WriteOptions::new_header_only()
                .dtype(dtype)
                .shape(&shape)
                .order(if self.is_fortran { npyz::Order::Fortran } else { npyz::Order::C })
                .writer(&mut file)
                .write_header_only()?;
            file.write_all(&self.bytes)?;
            file.as_file().sync_all()?;
            Ok(file.into_temp_path().persist(path)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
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
    PageableTable::from_bytes(matrix_shape(&dims(&header).ok()?)?, map, offset).ok()
}

/// Bounds the header first: the parser allocates its claimed length, and recurses at each bracket.
fn read_header(reader: &mut impl Read) -> Result<NpyHeader> {
    let mut bytes = Vec::new();
    reader.take(8).read_to_end(&mut bytes)?;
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

fn dims(header: &NpyHeader) -> Result<Vec<usize>> {
    if let Some(len) = header.shape().iter().find(|&&len| len > MAX_AXIS_LEN) {
        bail!("an axis has length {len}, but may have at most {MAX_AXIS_LEN}");
    }
    Ok(header.shape().iter().map(|&len| len as usize).collect())
}

fn matrix_shape(dims: &[usize]) -> Option<Shape> {
    match *dims {
        [rows] => Some((rows, 1)),
        [rows, cols] => Some((rows, cols)),
        _ => None,
    }
}
