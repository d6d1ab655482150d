/* Builds files into the library as text. The assembler finds them by the compiler's include path, so building needs no
   generator. `pieces` is assembly: any number of WK_FILE and WK_TEXT. */
#ifndef WK_CORE_EMBED_H
#define WK_CORE_EMBED_H

#define WK_FILE(path) ".incbin \"" path "\"\n"
#define WK_TEXT(text) ".ascii \"" text "\"\n"
#define WK_END_OF_TEXT ".byte 0\n"

#ifdef _WIN32
#define WK_EMBED(name, pieces)                                                                                         \
  __asm__(".section .rdata,\"dr\"\n.global " #name "\n" #name ":\n" pieces WK_END_OF_TEXT ".text");                    \
  extern const char name[];
#else
#define WK_EMBED(name, pieces)                                                                                         \
  __asm__(".pushsection .rodata\n.global " #name "\n.hidden " #name "\n" #name ":\n" pieces WK_END_OF_TEXT             \
          ".popsection");                                                                                              \
  extern const char name[] __attribute__((visibility("hidden")));
#endif

#endif
