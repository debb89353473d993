//! The device's side: a batch of places, each of which serves one request at a time.

use cumat::{
    Device, Draw, F8E4M3, InPlace, Lenient, Matrix, Per, Pod, Quantised, Random, Result, Scales,
    bf16,
};
use cumat_example_kernels::paging::*;

use crate::model::{CACHE_SCALE, Model, WIDTH};
use crate::{MAX_TOKENS, Request};

const MAX_PAGES: usize = MAX_TOKENS.div_ceil(PAGE);

/// Rows of `fp8`, with one scale.
type Cache = Quantised<Matrix<F8E4M3>, Scales<Matrix<f32>>>;

/// Whatever changes from step to step is in a matrix, which a replay reads anew. All but the caches have a row
/// for each place.
pub struct Engine {
    model: Model,
    /// The place's own number, or -1 if it is idle.
    rows: Matrix<i32>,
    /// The temperature, top-p, and the three penalties.
    options: Matrix<f32>,
    top_k: Matrix<u64>,
    states: Matrix<u64>,
    contexts: Matrix<u32>,
    history: Matrix<i32>,
    lens: Matrix<i32>,
    page_table: Matrix<i32>,
    /// A row for each slot of each page.
    keys: Cache,
    values: Cache,
    pub tokens: Matrix<i32>,
    logits: Matrix<bf16>,
    new_keys_and_values: Matrix<bf16>,
    positions: Matrix<i32>,
    page_numbers: Matrix<i32>,
    slots: Matrix<i32>,
}

impl Engine {
    /// Every place is idle.
    pub fn new(device: &Device, model: Model, places: usize) -> Result<Self> {
        fn zeros<T: Pod>(device: &Device, rows: usize, cols: usize) -> Result<Matrix<T>> {
            Matrix::zeros(device, (rows, cols))
        }
        let cache = || {
            let scale =
                Scales::given(Matrix::from_slice(device, (1, 1), &[CACHE_SCALE])?, Per::Matrix);
            Cache::new(zeros(device, places * MAX_PAGES * PAGE, WIDTH)?, scale)
        };
        Ok(Self {
            logits: zeros(device, places, model.logits.ncols())?,
            model,
            rows: Matrix::from_slice(device, (places, 1), &vec![-1; places])?,
            options: zeros(device, places, 5)?,
            top_k: zeros(device, places, 1)?,
            states: zeros(device, places, 2)?,
            contexts: zeros(device, places, 1)?,
            history: zeros(device, places, MAX_TOKENS)?,
            lens: zeros(device, places, 1)?,
            page_table: zeros(device, places, MAX_PAGES)?,
            keys: cache()?,
            values: cache()?,
            tokens: zeros(device, places, 1)?,
            new_keys_and_values: zeros(device, places, 2 * WIDTH)?,
            positions: zeros(device, places, 1)?,
            page_numbers: zeros(device, places, 1)?,
            slots: zeros(device, places, 1)?,
        })
    }

    pub fn pages(&self) -> usize {
        self.keys.shape().0 / PAGE
    }

    /// Draws a token at each place, and appends it to the history and the caches. No index comes from the host,
    /// and an idle place is -1 all the way through.
    pub fn step(&mut self) -> Result<()> {
        self.model.logits.gather_rows_into(&self.contexts, &mut self.logits)?;
        let option = |col| self.options.col(col);
        let options = Draw::new().rows(&self.rows).history(&self.history).history_len(&self.lens);
        let options = options.temperature(option(0)?).top_k(&self.top_k).top_p(option(1)?);
        let options = options
            .repetition_penalty(option(2)?)
            .frequency_penalty(option(3)?)
            .presence_penalty(option(4)?);
        self.logits.draw_into(options, Random::philox(&mut self.states), &mut self.tokens)?;

        self.positions.map_from(&next_position, (&self.lens, &self.tokens))?;
        self.history.scatter_along_rows(&Lenient::new(&self.positions)?, &self.tokens)?;
        self.lens.map_from(&grown, (InPlace, &self.tokens))?;
        self.page_numbers.map_from(&page_number, &self.positions)?;
        self.page_table.take_along_rows_or_into(
            &Lenient::new(&self.page_numbers)?,
            -1,
            &mut self.slots,
        )?;
        self.slots.map_from(&slot, (InPlace, &self.positions))?;

        let (tokens, slots) = (Lenient::new(&self.tokens)?, Lenient::new(&self.slots)?);
        self.model.keys_and_values.gather_rows_into(&tokens, &mut self.new_keys_and_values)?;
        self.keys.scatter_rows(&slots, &self.new_keys_and_values.cols(..WIDTH)?)?;
        self.values.scatter_rows(&slots, &self.new_keys_and_values.cols(WIDTH..)?)?;
        self.model.next_contexts.gather_rows_into(&tokens, &mut self.contexts)
    }

    /// Gives a place to a request, with the pages that it may fill. None of this waits.
    pub fn admit(&mut self, place: usize, request: &Request, pages: &[i32]) -> Result<()> {
        let Request { temperature, top_p, penalties: [repetition, frequency, presence], .. } =
            *request;
        self.options.row_mut(place)?.copy_from_slice(&[
            temperature,
            top_p,
            repetition,
            frequency,
            presence,
        ])?;
        self.top_k.row_mut(place)?.fill(request.top_k as u64)?;
        self.states.row_mut(place)?.copy_from_slice(&[request.seed, 0])?;
        self.page_table.row_mut(place)?.cols_mut(..pages.len())?.copy_from_slice(pages)?;
        self.contexts.row_mut(place)?.fill(0)?;
        self.lens.row_mut(place)?.fill(0)?;
        self.rows.row_mut(place)?.fill(place as i32)
    }

    pub fn release(&mut self, place: usize) -> Result<()> {
        self.rows.row_mut(place)?.fill(-1)
    }

    /// The keys and the values in these slots of the caches.
    pub fn cached(&self, slots: &[usize]) -> Result<[Vec<bf16>; 2]> {
        Ok([self.keys.gather_rows(slots)?.to_vec()?, self.values.gather_rows(slots)?.to_vec()?])
    }
}
