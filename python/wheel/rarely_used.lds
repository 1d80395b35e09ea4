/* Linux maps a newly written file by the megabyte, so code that a program for the CPU never runs costs memory unless it
   lies apart. A pattern that is wrong or missing costs nothing else. */
SECTIONS {
  .rodata.rarely_used : {
    *libLLVMNVPTX*.a:*(.rodata.*NVPTX*) *libLLVMNVPTXDesc.a:*(.rodata.*) *(.rodata.ferrule_libdevice)
    *libLLVMAArch64*.a:*(.rodata.*AArch64*) *libLLVMAArch64Desc.a:*(.rodata.*)
    *libLLVMX86Desc.a:X86*InstPrinter*(.rodata._*) *libLLVMX86CodeGen.a:X86InstructionSelector*(.rodata._*)
  }
} INSERT AFTER .eh_frame;

SECTIONS {
  /* These few run at the start, whatever they belong to. */
  .text.registration : {
    *(.text._Z*initialize*Pass* .text._Z*getTheNVPTXTarget* .text._ZN4llvm2cl* .text._ZNK4llvm2cl*)
  }
  .text.rarely_used : {
    *(.text._Z*NVPTX* .text._Z*AArch64* .text._Z*3xla4cuda*)
    *(.text._Z*LegalizerHelper* .text._Z*IRTranslator* .text._Z*FastISel*)
    *(.text._ZN15LiveDebugValues* .text._Z*DwarfDebug* .text._Z*CodeViewDebug* .text._Z*8codeview*)
    *(.text._Z*BitcodeReader* .text._Z*BitcodeWriter* .text._Z*11PassBuilder* .text._Z*itanium_demangle*)
  }
} INSERT AFTER .plt;
