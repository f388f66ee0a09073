
version: 1  
root: org  
vars: [tenant]  
approvers:  
  keys: [manager.pub]  
tools:  
  order: shop.order  
agents:  
  org:  
    scopes:  
      shop.order:  
        args:  
          tenant: {one_of: ["${tenant}"]}  