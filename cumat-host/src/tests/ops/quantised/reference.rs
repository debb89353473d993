//! The formats in plain loops, with true divisions and the `float8` crate's own conversions.

use crate::{F8E4M3, Packed, Per, Shape, f16};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Fp8(Per),
    I8(Per),
    Packed(Packed),
}

/// A table's bytes and its scales, row after row.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub codes: Vec<u8>,
    pub scales: Vec<f32>,
}

impl Kind {
    pub fn per(self) -> Option<Per> {
        match self {
            Self::Fp8(per) | Self::I8(per) => Some(per),
            Self::Packed(_) => None,
        }
    }

    pub fn row_bytes(self, cols: usize) -> usize {
        match self {
            Self::Packed(Packed::Bits8) => cols + 8,
            Self::Packed(Packed::Bits4) => cols / 2 + 4,
            _ => cols,
        }
    }

    pub fn scale_shape(self, (rows, cols): Shape) -> Shape {
        match self.per() {
            None => (rows, 0),
            Some(Per::Matrix) => (1, 1),
            Some(Per::Row) => (rows, 1),
            Some(Per::Cols(len)) => (rows, cols.div_ceil(len)),
        }
    }

    /// The number of an element's scale.
    fn scale_of(self, at: usize, cols: usize) -> usize {
        match self.per() {
            Some(Per::Row) => at / cols,
            Some(Per::Cols(len)) => at / cols * cols.div_ceil(len) + at % cols / len,
            _ => 0,
        }
    }

    /// Of finite values.
    pub fn encode(self, values: &[f32], shape @ (_, cols): Shape, given: Option<&[f32]>) -> Stored {
        let (most, code): (f32, fn(f32) -> u8) = match self {
            Self::Fp8(_) => (448.0, |number| F8E4M3::from_f32(number).to_bits()),
            Self::I8(_) => (127.0, |number| number.round_ties_even() as i8 as u8),
            Self::Packed(packed) => {
                return Stored { codes: values.chunks(cols).flat_map(|row| pack(packed, row)).collect(), scales: vec![] };
            }
        };
        let (scale_rows, scale_cols) = self.scale_shape(shape);
        let mut found = vec![f32::MIN_POSITIVE; scale_rows * scale_cols];
        for (at, value) in values.iter().enumerate() {
            let scale = &mut found[self.scale_of(at, cols)];
            *scale = scale.max(value.abs() / most);
        }
        let scales = given.map_or(found, <[f32]>::to_vec);
        let codes = values.iter().enumerate().map(|(at, value)| code(value / scales[self.scale_of(at, cols)])).collect();
        Stored { codes, scales }
    }

    pub fn decode(self, Stored { codes, scales }: &Stored, cols: usize) -> Vec<f32> {
        let number: fn(u8) -> f32 = match self {
            Self::Fp8(_) => |code| F8E4M3::from_bits(code).to_f32(),
            Self::I8(_) => |code| (code as i8).into(),
            Self::Packed(packed) => return codes.chunks(self.row_bytes(cols)).flat_map(|row| unpack(packed, row)).collect(),
        };
        codes.iter().enumerate().map(|(at, &code)| number(code) * scales[self.scale_of(at, cols)]).collect()
    }
}

fn pack(packed: Packed, row: &[f32]) -> Vec<u8> {
    let least = row.iter().copied().min_by(f32::total_cmp).unwrap();
    let most = row.iter().copied().max_by(f32::total_cmp).unwrap();
    if packed == Packed::Bits8 {
        let inverse = 255.0 / (most - least + 1e-8);
        let codes = row.iter().map(|value| ((value - least) * inverse).round_ties_even() as u8);
        return codes.chain([(most - least) / 255.0, least].into_iter().flat_map(f32::to_le_bytes)).collect();
    }
    let bias = f16::from_f32(least);
    let scale = Some(f16::from_f32((most - bias.to_f32()) / 15.0)).filter(|&it| it != f16::ZERO).unwrap_or(f16::ONE);
    let code = |value: f32| (((value - bias.to_f32()) * scale.to_f32().recip()).round_ties_even() as u8).min(15);
    row.chunks(2).map(|pair| code(pair[0]) + 16 * code(pair[1])).chain([scale, bias].into_iter().flat_map(f16::to_le_bytes)).collect()
}

fn unpack(packed: Packed, row: &[u8]) -> Vec<f32> {
    let (codes, [scale, bias]) = if packed == Packed::Bits8 {
        let (codes, tail) = row.split_at(row.len() - 8);
        (codes.to_vec(), bytemuck::pod_read_unaligned(tail))
    } else {
        let (pairs, tail) = row.split_at(row.len() - 4);
        (pairs.iter().flat_map(|pair| [pair % 16, pair / 16]).collect(), bytemuck::pod_read_unaligned::<[f16; 2]>(tail).map(f16::to_f32))
    };
    codes.into_iter().map(|code| f32::from(code).mul_add(scale, bias)).collect()
}
