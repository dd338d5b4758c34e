/* The board's memory begins at `board`, which the link defines, and has at least 4 MB. */
ENTRY(_start)
SECTIONS {
    . = board;
    .start : { KEEP(*(.start)) }
    .text : { *(.text .text.*) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    .data : { *(.data .data.* .sdata .sdata.*) }
    .tbss : { *(.tbss .tbss.*) }
    .bss : { *(.bss .bss.* .sbss .sbss.* COMMON) }
    __heap_start = ALIGN(16);
    __heap_end = board + 0x3c0000;
    __stack = board + 0x400000;
    /DISCARD/ : { *(.ARM.exidx .ARM.exidx.* .eh_frame) }
}
