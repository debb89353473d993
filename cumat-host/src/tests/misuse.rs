//! Misuse that must not compile. These are doctests only.
//!
//! A doctest that is meant to fail would pass for any mistake in it, and stable rustdoc ignores its
//! error code. So each has a twin that compiles, and differs only in the misuse.

/// Each is a program in three parts, with a right middle and a wrong one.
macro_rules! twins {
    ($($name:ident: $before:expr, [$right:literal, $wrong:literal], $after:expr;)+) => {$(
        #[doc = twins!(@test "", $before, $right, $after)]
        #[doc = twins!(@test "compile_fail", $before, $wrong, $after)]
        mod $name {}
    )+};
    (@test $kind:literal, $before:expr, $middle:literal, $after:expr) => {
        concat!(
            "```", $kind, "\n",
            "use cumat::*;\n",
            "let (cpu, one) = (Device::cpu(), (1, 1));\n",
            $before, $middle, $after, ";\n",
            "Ok::<(), Error>(())\n",
            "```"
        )
    };
}

/// No operation can write a matrix that it reads.
macro_rules! cannot_alias {
    ($($name:ident: $element:ty, $call:literal;)+) => {
        twins! {$(
            $name: concat!(
                "let mut src = Matrix::<", stringify!($element), ">::zeros(&cpu, one)?;\n",
                "let (mut other, third) = (src.to_matrix()?, src.to_matrix()?);\n",
                "let dst = &mut "
            ), ["other", "src"], concat!(";\n", $call, "?");
        )+}
    };
}

cannot_alias! {
    gather: f32, "src.gather_rows_into(&[0], dst)";
    scatter: f32, "dst.scatter_rows(&[0], &src)";
    copy_rows: f32, "dst.copy_rows(&[0], &src, &[0])";
    swap: f32, "dst.exchange_rows(&mut src, &[], &[])";
    scatter_add: f32, "dst.scatter_add_rows(&[0], &src, 1.0)";
    pool: f32, "src.gather_rows_pooled_into(&[0], &Bags::from_slice(&cpu, &[0, 1])?, Pool::sum(), dst)";
    cast: f32, "src.gather_rows_scaled_into(&[0], 1.0, dst)";
    scan: f32, "src.prefix_sum_into(Scan::along_rows(), dst)";
    concat: f32, "concat_rows_into(&[&src], dst)";
    unpack: f32, "PackPlan::new(&cpu, &[one], Align::NONE)?.unpack_into(&src, &mut [dst])";
    search: i64, "third.search_sorted_into(&src, Side::Left, dst)";
    lenient_indices: i64, "third.gather_rows_into(&Lenient::new(&src)?, dst)";
}

twins! {
    the_device_cannot_write_under_a_slice:
        "let mut table = HostMatrix::<f32>::zeros(&cpu, one)?; let values = table.as_slice()?;",
        ["", "table.fill(1.0)?;"], "assert_eq!(values, [0.0]); table.fill(1.0)?";
    a_view_cannot_outlive_its_matrix:
        "let matrix = Matrix::<f32>::zeros(&cpu, one)?; let row = matrix.row(0)?;",
        ["", "drop(matrix);"], "row.to_vec()?";
    a_mutable_view_is_exclusive:
        "let mut matrix = Matrix::<f32>::zeros(&cpu, (2, 1))?; let other = matrix.to_matrix()?;
         let mut top = matrix.row_mut(0)?; top.copy_from(&", ["other", "matrix"], ".row(1)?)?";
    a_foreign_view_cannot_be_written:
        "fn overwrite(view: &mut ", ["ForeignViewMut", "ForeignView"], "<f32>) { view.fill(0.0); }";
    a_shared_table_cannot_be_written:
        "fn overwrite(table: &mut ", ["HostMatrix", "SharedHostMatrix"], "<f32>) { table.fill(0.0); }";
    a_loader_never_borrows:
        "let table = Matrix::<f32>::zeros(&cpu, one)?; Loader::new(&cpu, ",
        ["table", "table.view()"], ", LoaderOptions::new(1))?";
    views_cannot_be_made_outside:
        "#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)] #[repr(C)] struct Mine(u8);
         trait Like<T> { fn as_view(&self) -> View<'_, T>; } impl ", ["Like", "AsView"],
        "<Mine> for Matrix<u8> { fn as_view(&self) -> View<'_, Mine> { loop {} } }";
    mutable_views_cannot_be_made_outside:
        "#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)] #[repr(C)] struct Mine(u8);
         trait Like<T> { fn as_view_mut(&mut self) -> ViewMut<'_, T>; } impl ", ["Like", "AsViewMut"],
        "<Mine> for &Matrix<Mine> { fn as_view_mut(&mut self) -> ViewMut<'_, Mine> { loop {} } }";
}

/// A launch's arguments must be those of its kernel.
macro_rules! cannot_launch {
    ($($name:ident: $wrong:literal;)+) => {
        twins! {$(
            $name: concat!(
                "type Parameters = (cumat_device::View<f32>, cumat_device::ViewMut<f32>, u32);\n",
                "let (src, mut dst) = (Matrix::<f32>::zeros(&cpu, one)?, Matrix::<f32>::zeros(&cpu, one)?);\n",
                "let bytes = Matrix::<u8>::zeros(&cpu, one)?;\n",
                "let _ = |function: Function<Parameters>| unsafe { function.launch(Grid::new(1, 32), "
            ), ["(&src, &mut dst, 1)", $wrong], ") }";
        )+}
    };
}

cannot_launch! {
    launch_too_few: "(&src, &mut dst)";
    launch_other_element: "(&bytes, &mut dst, 1)";
    launch_other_number: "(&src, &mut dst, 1.0)";
    launch_write_to_shared_borrow: "(&src, &dst, 1)";
    launch_alias: "(&dst, &mut dst, 1)";
}
