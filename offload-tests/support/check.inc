! What every Fortran program has after its `contains`.

subroutine expect(holds, what)
  logical, intent(in) :: holds
  character(*), intent(in) :: what
  if (.not. holds) print '(2a)', 'FAILED ', what
end subroutine

! Says so if a region runs on a device, and one with storage of its own.
subroutine prove_device()
  integer :: copied(1), seen(1)
  copied = 41
  seen = 0
  !$omp target map(to: copied) map(from: seen)
  copied(1) = copied(1) + 1
  seen(1) = copied(1)
  !$omp end target
  if (seen(1) == 42 .and. copied(1) == 41) print '(a)', 'ran on a device'
end subroutine
