/* What each process of the example does. */
#pragma once

void content_main(void);
void browser_main(void);
void gpu_main(void);
